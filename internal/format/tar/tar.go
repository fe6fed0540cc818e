// Package tar reads WebDataset shards: tar archives, plain or compressed, where a run of members with one key is a sample.
package tar

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/format"
	"headrace/internal/format/sidecar"
	"headrace/internal/source"
	"headrace/internal/store"
)

// Format reads WebDataset shards and other tar archives.
var Format = format.Format{Name: "webdataset", Detect: detect, Open: open, Settings: []string{"sample", sidecar.Setting}}

const byFileRemedy = "pass the format option sample=file to make each member one sample"

var extensions = []string{".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst"}

func detect(ctx context.Context, listing *source.Listing) (bool, error) {
	shards := format.Pick(listing, extensions...)
	if len(shards) == 0 || format.Outweighed(listing, shards) {
		return false, nil
	}
	head, err := listing.Head(ctx, shards[0])
	if err != nil || startsWithHeader(head) {
		return err == nil, err
	}
	if format.HasExtension(shards[0].Name, extensions...) {
		// A damaged shard is claimed, to be reported as one. PyTorch checkpoints are zips that are often named .tar.
		return !bytes.HasPrefix(head, []byte("PK\x03\x04")) && !bytes.HasPrefix(head, []byte("PAR1")), nil
	}
	codec := format.SniffCodec(head)
	if plain := format.PlainHead(head); codec == nil || len(plain) >= blockSize || int64(len(head)) == shards[0].Size {
		return startsWithHeader(plain), nil
	}
	return unpacksToHeader(ctx, shards[0], codec)
}

// unpacksToHeader reads on, for the codecs whose first block is longer than a head.
func unpacksToHeader(ctx context.Context, object *store.Object, codec *format.Codec) (bool, error) {
	body, err := object.Open(ctx, 0, min(object.Size, 2<<20))
	if err != nil {
		return false, err
	}
	defer body.Close()
	var block [blockSize]byte
	if plain, err := codec.Reader(body); err == nil {
		defer plain.Close()
		_, _ = io.ReadFull(plain, block[:]) // a failed read leaves no valid header
	}
	return isHeader(&block), nil
}

type reader struct {
	*sidecar.Reader
	format.SplitName
}

func open(ctx context.Context, listing *source.Listing, options format.Options) (format.Reader, error) {
	sample := options.Settings["sample"]
	cut, known := map[string]cut{"": atFirstDot, "key": atFirstDot, "stem": atLastDot, "file": atNoDot}[sample]
	tars := format.Pick(listing, extensions...)
	switch {
	case !known:
		return nil, fmt.Errorf("the setting sample is %q: it must be key, stem or file", sample)
	case listing.Inside != "":
		return nil, fmt.Errorf("%s: a path after \"::\" works only inside a zip: open the whole tar", listing.Label)
	case len(tars) == 0:
		return nil, fmt.Errorf("%s holds no tar files: check the path", listing.Label)
	}
	tars, err := format.ChooseFiles(listing, tars, options)
	shards := format.ShardsOf(tars, false)
	if err == nil && cut == atFirstDot {
		err = sidecar.Attach(ctx, listing, options, shards, sidecar.DALI, sidecar.Energon)
	}
	if err != nil {
		return nil, err
	}
	d := dialect{cut: cut, dotsSettled: sample != "", oneShard: len(shards) == 1}
	return &reader{Reader: sidecar.NewReader(d, shards), SplitName: format.SplitName(options.Split)}, nil
}

// Unify implements format.Unifier.
func (*reader) Unify(a, b arrow.Field) (arrow.Field, error) { return unify(a, b), nil }
