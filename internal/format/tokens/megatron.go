package tokens

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/packed"
	"headrace/internal/format/pagecache"
	"headrace/internal/source"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Megatron reads .bin and .idx pairs. A sample is one sequence.
var Megatron = format.Format{Name: "megatron", Detect: detectMegatron, Open: openMegatron}

const modeColumn = "mode"

// keyedName matches what Megatron's preprocessing calls the output for one key of its JSON input.
var keyedName = regexp.MustCompile(`(?i)^(.*)_([a-z]+)_(?:document|sentence)\.bin$`)

func hasExtension(object *store.Object, extension string) bool {
	return strings.EqualFold(path.Ext(object.Name), extension)
}

// partner finds the other file of a pair: the object itself if it has that extension, or nil.
func partner(ctx context.Context, listing *source.Listing, object *store.Object, extension string) (*store.Object, error) {
	if hasExtension(object, extension) {
		return object, nil
	}
	own := path.Ext(object.Name)
	if own == strings.ToUpper(own) {
		extension = strings.ToUpper(extension)
	}
	return listing.Beside(ctx, strings.TrimSuffix(object.Name, own)+extension)
}

func pairFiles(listing *source.Listing) []*store.Object {
	return slices.DeleteFunc(slices.Clone(format.Data(listing)), func(o *store.Object) bool {
		return !hasExtension(o, ".bin") && !hasExtension(o, ".idx")
	})
}

func detectMegatron(ctx context.Context, listing *source.Listing) (bool, error) {
	files := pairFiles(listing)
	if len(files) == 0 {
		return false, nil
	}
	first := max(0, slices.IndexFunc(files, func(o *store.Object) bool { return hasExtension(o, ".idx") }))
	index, err := partner(ctx, listing, files[first], ".idx")
	if err != nil || index == nil {
		return false, err
	}
	head, err := listing.Head(ctx, index)
	return err == nil && (bytes.HasPrefix(head, []byte(indexMagic)) || bytes.HasPrefix(head, []byte(lazyMagic))), err
}

type megatronReader struct {
	shards []*format.Shard
	format.SplitName
	pages *pagecache.Cache[pageKey, *page]
}

func openMegatron(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	indexes := map[string]*store.Object{}
	var data []*store.Object
	for _, file := range pairFiles(listing) {
		bin, err := partner(ctx, listing, file, ".bin")
		if err != nil {
			return nil, err
		}
		index, err := partner(ctx, listing, file, ".idx")
		if err != nil {
			return nil, err
		}
		if bin == nil || index == nil {
			return nil, fmt.Errorf(`%s lacks the other file of its .bin and .idx pair: copy it, or name the whole pairs with a glob `+
				`(a .bin alone can be read with format="tokens")`, file.URL())
		}
		if indexes[bin.Name] == nil {
			indexes[bin.Name], data = index, append(data, bin)
		}
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%s has no .bin and .idx pair: name their folder, or one of the two files", listing.Label)
	}
	data, err := chooseKey(listing, data, options.Name)
	if err != nil {
		return nil, err
	}
	if data, err = format.ChooseFiles(listing, data, format.Options{Split: options.Split}); err != nil {
		return nil, err
	}
	shards := format.ShardsOf(data, true)
	for _, shard := range shards {
		shard.Parts = []*store.Object{indexes[shard.Object.Name]}
	}
	return &megatronReader{shards: shards, SplitName: format.SplitName(options.Split), pages: pagecache.New[pageKey, *page](pageCacheBytes)}, nil
}

// chooseKey keeps apart pairs such as x_inputs_document and x_targets_document, which hold two sides of the same samples.
func chooseKey(listing *source.Listing, data []*store.Object, name string) ([]*store.Object, error) {
	byKey, prefixes, parallel := map[string][]*store.Object{}, map[string]string{}, false
	for _, bin := range data {
		if match := keyedName.FindStringSubmatch(bin.Name); match != nil {
			prefix, key := match[1], match[2]
			parallel = parallel || prefixes[prefix] != "" && prefixes[prefix] != key
			byKey[key], prefixes[prefix] = append(byKey[key], bin), key
		}
	}
	keys := slices.Sorted(maps.Keys(byKey))
	switch {
	case name != "" && byKey[name] == nil:
		return nil, fmt.Errorf("%s has no key %q: its keys are %q", listing.Label, name, keys)
	case name != "":
		return byKey[name], nil
	case parallel && listing.Folder:
		return nil, fmt.Errorf("%s holds the keys %s of the same documents: choose one with name=, or name the files with a glob",
			listing.Label, strings.Join(keys, ", "))
	}
	return data, nil
}

func (r *megatronReader) Shards() []*format.Shard { return r.shards }

func (r *megatronReader) Scan(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	index, err := readIndex(ctx, shard)
	if err != nil {
		return nil, err
	}
	if index.count > 0 {
		if err := checkFilled(ctx, shard.Object); err != nil {
			return nil, err
		}
	}
	fields := []arrow.Field{table.Field(tokensColumn, arrow.LargeListOf(index.dtype.Arrow()))}
	if index.modesAt > 0 {
		fields = append(fields, table.Field(modeColumn, arrow.PrimitiveTypes.Int8))
	}
	return &format.Layout{Count: index.count, Schema: arrow.NewSchema(fields, nil), Extra: index.note()}, nil
}

func (r *megatronReader) Locate(ctx context.Context, shard *format.Shard, from, to int64) ([]int64, error) {
	offsets := make([]int64, 1, to-from+1)
	err := r.visit(ctx, shard, from, to, func(p *page, from, to int64) {
		offsets = append(offsets[:len(offsets)-1], p.offsets[from:to+1]...)
	})
	return offsets, err
}

func (r *megatronReader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	index, err := indexOf(span.Shard)
	if err != nil {
		return nil, err
	}
	if index.modesAt == 0 || !span.Schema.HasField(modeColumn) {
		return readTokens(ctx, span, index.dtype, nil)
	}
	var modes []byte
	err = r.visit(ctx, span.Shard, span.First, span.First+int64(span.Len()), func(p *page, from, to int64) {
		modes = append(modes, p.modes[from:to]...)
	})
	if err != nil {
		return nil, err
	}
	return readTokens(ctx, span, index.dtype, packed.Values(arrow.PrimitiveTypes.Int8, modes))
}

// visit calls fn with each page that holds some of sequences [from, to), and their places in it.
func (r *megatronReader) visit(ctx context.Context, shard *format.Shard, from, to int64, fn func(p *page, from, to int64)) error {
	index, err := indexOf(shard)
	if err != nil {
		return err
	}
	for from < min(to, index.count) {
		first := from / pageSequences * pageSequences
		p, err := r.pages.Get(ctx, pageKey{shard.Object, first}, func() (*page, int64, error) {
			p, err := index.readPage(ctx, first)
			return p, 9 * min(pageSequences, index.count-first), err
		})
		if err != nil {
			return err
		}
		end := min(to, first+pageSequences, index.count)
		fn(p, from-first, end-first)
		from = end
	}
	return nil
}
