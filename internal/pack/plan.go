package pack

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/manifest"
	"headrace/internal/store"
	"headrace/internal/table"
)

// Plan is what all writers of one pack agree on. It is stored in the destination until the pack is whole.
type Plan struct {
	Layout int `json:"layout"`
	// Job is a hash of the source and the options.
	Job     string `json:"job"`
	Options Layout `json:"options"`
	// Base counts the versions before this one, and First is the number of its first shard.
	Base  int `json:"base"`
	First int `json:"first"`
	// Starts has each shard's first place in the output, and then their count. Without it, each of Writers
	// writes its samples in order, and ends a shard when it is full.
	Starts  []int64 `json:"starts"`
	Writers int     `json:"writers"`
	// Compressed names the columns of a tar that get zstd.
	Compressed []string `json:"compressed"`
	Estimate   Estimate `json:"estimate"`
	// Schema is that of the probe, and BaseSchema that of the version that is appended to.
	Schema     []byte `json:"schema"`
	BaseSchema []byte `json:"base_schema"`
}

// Job is a pack that has begun. As JSON, it is all that another process needs to write shards or to finish.
// That holds the storage options, so it is not for a log.
type Job struct {
	Options Options `json:"options"`
	Plan    Plan    `json:"plan"`
	// Stage is the first pass of a shuffle of data that can only be read in order. Writers write that.
	Stage *Job `json:"stage"`

	// Done means that the destination holds this very pack already.
	Done bool `json:"done"`
	// Pending are the planned shards that are still to write.
	Pending []int `json:"pending"`
	// Without a plan for its shards, Writer has written Shards with its first Taken samples, which were all if Ended.
	Writer int   `json:"writer"`
	Shards int   `json:"shards"`
	Taken  int64 `json:"taken"`
	Ended  bool  `json:"ended"`
	// Batch is how many samples to send at a time.
	Batch int64 `json:"batch"`

	destination *destination
	input       *input
}

// Supplied describes samples that the caller makes, from a view or from nothing.
type Supplied struct {
	// Fingerprint stands for the code that makes them.
	Fingerprint string `json:"fingerprint"`
	// Probe is a few of them, as an Arrow stream of one batch.
	Probe []byte `json:"probe"`
	// Without a view, the caller is Writer of Writers. Resume lets it go on from an interrupted run.
	Writer  int  `json:"writer"`
	Writers int  `json:"writers"`
	Resume  bool `json:"resume"`
}

// Begin plans a pack of a view, of supplied samples, or of samples that are supplied for each of a view's.
// It claims the destination, or finds what an interrupted run has done there.
func Begin(ctx context.Context, d *dataset.Dataset, supplied *Supplied, o Options) (*Job, error) {
	if err := o.Settle(); err != nil {
		return nil, err
	}
	j := &Job{Options: o, Plan: Plan{Layout: manifest.Layout, Options: o.Layout, Writers: 1}}
	if err := j.open(ctx); err != nil {
		return nil, err
	}
	id := sha256.New()
	if err := json.NewEncoder(id).Encode(o.Layout); err != nil {
		return nil, err
	}
	if supplied != nil {
		if len(o.Include)+len(o.Exclude) > 0 || o.Sample != "file" || o.Labels != "" {
			return nil, errors.New("globs, grouping and labels work before any map: use format_options, filter and join, and then map")
		}
		fmt.Fprintf(id, "%q %d\n", supplied.Fingerprint, supplied.Writers)
		j.Writer, j.Plan.Writers = supplied.Writer, max(1, supplied.Writers)
	}
	if d != nil {
		if err := j.examine(ctx, d, id); err != nil {
			return nil, err
		}
	}
	planned := &j.Plan
	if o.Shuffle && (d == nil || !j.input.byPosition()) {
		j.Stage = &Job{Plan: j.Plan, Writer: j.Writer, input: j.input}
		planned, j.Plan.Writers = &j.Stage.Plan, 1
		planned.Options.Shuffle, planned.Options.Format = false, Tar
	}
	if d != nil {
		if err := planned.survey(ctx, j.input, supplied, id); err != nil {
			return nil, err
		}
	}
	j.Plan.Job = hex.EncodeToString(id.Sum(nil)[:16])
	how := claim{repeatable: supplied == nil, resume: d != nil || supplied.Resume}
	if j.Stage != nil {
		return j, j.beginStaged(ctx, how)
	}
	return j, j.claim(ctx, how)
}

func (j *Job) open(ctx context.Context) (err error) {
	if j.destination == nil {
		j.destination, err = openDestination(ctx, j.Options)
	}
	return err
}

// Listen sets where notices go, for a job that came as JSON.
func (j *Job) Listen(notify func(string)) {
	if j.Options.Notify = notify; j.Stage != nil {
		j.Stage.Listen(notify)
	}
}

// Written is the job whose shards the caller writes.
func (j *Job) Written() *Job {
	if j.Stage != nil {
		return j.Stage
	}
	return j
}

func (j *Job) examine(ctx context.Context, d *dataset.Dataset, id hash.Hash) (err error) {
	if d.Samples == 0 {
		return fmt.Errorf("%s holds no samples to pack", d.Source.Label)
	}
	if err := j.checkApart(d); err != nil {
		return err
	}
	reportLeftOut(ctx, d, j.Options)
	if j.input, err = newInput(ctx, d, j.Options); err != nil {
		return err
	}
	if j.input.labels != nil {
		if err := describe(ctx, id, j.input.labels.source); err != nil {
			return err
		}
	}
	return describe(ctx, id, d)
}

// survey learns from a probe what to compress, and where to cut.
func (p *Plan) survey(ctx context.Context, in *input, supplied *Supplied, id hash.Hash) (err error) {
	var probe *rows
	stored := 1.0
	if supplied != nil {
		var record arrow.RecordBatch
		if record, err = ReadBatch(supplied.Probe); err == nil {
			probe, err = rowsOf(record)
		}
		id = sha256.New() // a function may draw random numbers
	} else if err = in.measure(ctx); err == nil {
		var parts []*rows
		if parts, stored, err = in.probe(ctx); err == nil && len(parts) == 0 {
			err = fmt.Errorf("%s holds no samples to pack", in.Source.Label)
		} else if err == nil {
			probe, err = join(parts)
		}
	}
	if err != nil {
		return err
	}
	if p.Schema, err = table.EncodeSchema(probe.schema); err != nil {
		return err
	}
	// What the probe looks like in a shard tells apart views that differ only in how they decode.
	if err := p.learn(probe, stored, id); err != nil {
		return fmt.Errorf("%s: %w", in.Source.Label, err)
	}
	if supplied != nil && in.Samples > 0 { // a batch holds what its samples are made from, too
		p.Estimate.Held = max(p.Estimate.Held, in.Bytes/in.Samples/8)
	}
	if in.count() > 0 {
		p.cut(in)
	}
	return nil
}

// describe writes what tells this source from another, or from itself after a change.
func describe(ctx context.Context, to io.Writer, d *dataset.Dataset) error {
	identity, err := d.Identity(ctx)
	versions := sha256.New()
	for _, shard := range d.Shards {
		for _, object := range shard.Objects() {
			fmt.Fprintln(versions, store.Portable(object.Version))
		}
	}
	fmt.Fprintf(to, "%s %x %s %t\n", identity, versions.Sum(nil), d.Schema, d.SkipErrors)
	return err
}
