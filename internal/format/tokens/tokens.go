// Package tokens reads files of bare tokens, and Megatron's .bin and .idx pairs.
package tokens

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/npyfile"
	"headrace/internal/format/packed"
	"headrace/internal/format/sidecar"
	"headrace/internal/source"
	"headrace/internal/store/mapped"
	"headrace/internal/table"
)

// Format cuts files of tokens into samples of one length. Only files with an llm.c header are detected.
var Format = format.Format{Name: "tokens", Detect: flatFiles.Detect, Open: openFlat, Settings: []string{"dtype", "length"}}

const (
	tokensColumn  = "tokens"
	defaultLength = 1024
)

var flatFiles = sidecar.Shards{Named: regexp.MustCompile(`\.(bin|npy|ds|tokens)$`), Starts: func(head []byte) bool {
	_, found := llmcType(head)
	return found
}}

type flatReader struct {
	shards []*format.Shard
	format.SplitName
	// dtype is empty unless the user gave one.
	dtype  string
	length int64
}

func openFlat(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	r := &flatReader{SplitName: format.SplitName(options.Split), length: defaultLength}
	if text, ok := options.Settings["length"]; ok {
		var err error
		if r.length, err = strconv.ParseInt(text, 10, 64); err != nil || r.length < 1 || r.length > math.MaxInt32/2 {
			return nil, fmt.Errorf("the setting length is %q, and must be a number of tokens from 1 to %d", text, math.MaxInt32/2)
		}
	}
	if text, ok := options.Settings["dtype"]; ok {
		dtype, err := npyfile.ParseDType(text)
		if err != nil || dtype.Arrow() == nil {
			return nil, fmt.Errorf("the setting dtype is %q, and must be a NumPy type of numbers, such as uint16 or uint32", text)
		}
		r.dtype = dtype.String()
	}
	var err error
	if r.shards, err = flatFiles.Choose(ctx, listing, options); err != nil {
		return nil, err
	}
	for _, shard := range r.shards {
		shard.Counted = true
	}
	return r, nil
}

func (r *flatReader) Shards() []*format.Shard { return r.shards }

func (r *flatReader) Scan(ctx context.Context, shard *format.Shard) (*format.Layout, error) {
	if err := checkFilled(ctx, shard.Object); err != nil {
		return nil, err
	}
	head, err := shard.Object.Bytes(ctx, 0, glance)
	if err != nil {
		return nil, err
	}
	file, err := describeFlat(head, shard.Object.Size, r.dtype)
	if err != nil {
		return nil, format.At(shard.Object, 0, err)
	}
	dtype, err := npyfile.ParseDType(file.DType)
	if err != nil {
		return nil, err
	}
	field := table.TensorField(tokensColumn, dtype.Arrow(), []int64{r.length})
	if file.Tokens%r.length != 0 {
		field = table.Field(tokensColumn, arrow.LargeListOf(dtype.Arrow()))
	}
	extra, err := json.Marshal(file)
	return &format.Layout{Count: (file.Tokens + r.length - 1) / r.length, Schema: arrow.NewSchema([]arrow.Field{field}, nil), Extra: extra}, err
}

// Unify makes the column a list, as soon as one file has a short tail.
func (r *flatReader) Unify(a, b arrow.Field) (arrow.Field, error) {
	list := func(field arrow.Field) arrow.Field {
		return table.Field(field.Name, arrow.LargeListOf(field.Type.(arrow.ListLikeType).Elem()))
	}
	if table.Shape(a) == nil || table.Shape(b) == nil {
		a, b = list(a), list(b)
	}
	return table.Widen(a, b)
}

func flatOf(shard *format.Shard) (file flatFile, dtype npyfile.DType, err error) {
	if err = json.Unmarshal(shard.Layout.Extra, &file); err == nil {
		dtype, err = npyfile.ParseDType(file.DType)
	}
	if err != nil || dtype.Arrow() == nil {
		return file, dtype, staleIndex(shard)
	}
	return file, dtype, nil
}

func staleIndex(shard *format.Shard) error {
	return fmt.Errorf("%s: the index does not describe this file: run `headrace index` again", shard.URL())
}

func (r *flatReader) Locate(_ context.Context, shard *format.Shard, from, to int64) ([]int64, error) {
	file, dtype, err := flatOf(shard)
	if err != nil {
		return nil, err
	}
	offsets := make([]int64, to-from+1)
	for i := range offsets {
		offsets[i] = file.Start + min((from+int64(i))*r.length, file.Tokens)*int64(dtype.Size)
	}
	return offsets, nil
}

func (r *flatReader) Read(ctx context.Context, span format.Span) (*table.Chunk, error) {
	_, dtype, err := flatOf(span.Shard)
	if err != nil {
		return nil, err
	}
	return readTokens(ctx, span, dtype, nil)
}

// readTokens leaves the span's buffer alone: arrays need memory of their own, so the bytes go straight there.
// Any column but the tokens is other.
func readTokens(ctx context.Context, span format.Span, dtype npyfile.DType, other arrow.Array) (*table.Chunk, error) {
	chunk := &table.Chunk{Len: span.Len(), Columns: make([]table.Column, span.Schema.NumFields())}
	for i := range chunk.Columns {
		want, values := span.Schema.Field(i), other
		var err error
		if want.Name == tokensColumn {
			if values, err = tokensOf(ctx, span, dtype, want.Type); err != nil {
				return nil, err
			}
		}
		if chunk.Columns[i], err = packed.Conform(values, want, chunk.Len); err != nil {
			return nil, format.At(span.Shard.Object, span.Offsets[0], err)
		}
	}
	return chunk, nil
}

func tokensOf(ctx context.Context, span format.Span, dtype npyfile.DType, want arrow.DataType) (arrow.Array, error) {
	raw := make([]byte, span.Offsets[span.Len()]-span.Offsets[0])
	if err := mapped.ReadAt(ctx, span.Shard.Object, raw, span.Offsets[0]); err != nil {
		return nil, err
	}
	dtype.MakeLittleEndian(raw)
	if tensor, ok := want.(*arrow.FixedSizeListType); ok {
		return packed.Values(arrow.FixedSizeListOf(tensor.Len(), dtype.Arrow()), raw), nil
	}
	offsets := make([]int64, len(span.Offsets))
	for i, offset := range span.Offsets {
		offsets[i] = (offset - span.Offsets[0]) / int64(dtype.Size)
	}
	return packed.Lists(dtype.Arrow(), raw, offsets), nil
}

// Flat says where a shard's tokens start, and their type, for a caller that reads them as one stream.
func (r *flatReader) Flat(shard *format.Shard) (start int64, dtype npyfile.DType, err error) {
	file, dtype, err := flatOf(shard)
	return file.Start, dtype, err
}
