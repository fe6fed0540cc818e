package pack

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"headrace/internal/base/plural"
	"headrace/internal/catalog/index"
	"headrace/internal/catalog/manifest"
)

// claim says how far an earlier run of the same job can be trusted.
type claim struct {
	// repeatable means that the job's hash covers all that decides its samples.
	repeatable bool
	resume     bool
}

// claim stores the plan, or takes over the stored one. It changes nothing unless the options allow all of it.
func (j *Job) claim(ctx context.Context, how claim) error {
	d, o := j.destination, j.Options
	// Other writers store the plan before any shard, so listing first never shows their shards without it.
	if err := d.list(ctx); err != nil {
		return err
	}
	var earlier Plan
	begun, planErr := manifest.ReadJSON(ctx, d.Folder, manifest.PlanName, &earlier)
	whole, wholeErr := manifest.Read(ctx, d.Folder)
	if planErr != nil && !o.Overwrite {
		return planErr
	} else if wholeErr != nil && (!o.Overwrite || o.Append) {
		return wholeErr
	}
	if whole != nil && begun && len(whole.Versions) > earlier.Base && whole.Latest().Job == earlier.Job {
		// That run was killed as it cleared up.
		if j.Done, begun = earlier.Job == j.Plan.Job && how.resume, false; !j.Done {
			if err := d.removeWork(ctx); err != nil {
				return err
			}
		}
	}
	if whole != nil && !begun && how.repeatable && !o.Overwrite && whole.Has(j.Plan.Job) && (o.Append || len(whole.Versions) == 1) {
		j.Done = !slices.ContainsFunc(whole.Shards, func(shard manifest.Shard) bool { return d.sizes[shard.Name] != shard.Size })
	}
	if j.Done {
		return nil
	}
	if whole != nil && o.Append {
		if err := j.Plan.follow(whole); err != nil {
			return fmt.Errorf("cannot append to %s: %w", d.URL(""), err)
		}
	}
	same := begun && earlier.Job == j.Plan.Job && earlier.Base == j.Plan.Base
	if same && !how.resume && j.Plan.Writers == 1 && (o.Overwrite || j.Stage == nil && !j.hasWritten()) {
		same, o.Overwrite = false, o.Overwrite || whole == nil && len(d.names(isData)) == 0
	}
	switch data := d.names(isData); {
	case same && !how.resume && j.hasWritten():
		return fmt.Errorf("%s holds shards from an interrupted run of this writer: pass resume=True and leave out the first `written` samples, "+
			"or start again with overwrite=True, from one process", d.URL(""))
	case same:
		j.Plan = earlier
		return j.resume(ctx)
	case o.Overwrite && j.Plan.Writers > 1:
		return fmt.Errorf("%s: one of several writers cannot overwrite, as it would delete the others' shards: delete the folder first", d.URL(""))
	case o.Overwrite && (!o.Append || whole != nil || len(data) == 0 || begun):
		if err := j.clear(ctx, whole); err != nil {
			return err
		}
	case begun && earlier.Job != j.Plan.Job || begun && earlier.Base != j.Plan.Base:
		return fmt.Errorf("%s holds an unfinished pack of another source, or with other options: run that again, or drop it with %s",
			d.URL(""), map[bool]string{false: "--overwrite (overwrite=True)", true: "--append --overwrite (append=True, overwrite=True)"}[earlier.Base > 0])
	case o.Append && whole == nil && len(data) > 0:
		return fmt.Errorf("cannot append to %s: it holds %s, but was not written by pack", d.URL(""), examples(data))
	case !o.Append && len(data) > 0:
		return fmt.Errorf("%s already holds %s: name an empty folder, or pass --overwrite (overwrite=True) or --append (append=True)", d.URL(""), examples(data))
	}
	if err := d.putJSON(ctx, manifest.PlanName, j.Plan); err != nil {
		return err
	}
	if err := d.Flush(ctx); err != nil {
		return err
	}
	return j.findPending(ctx)
}

func (j *Job) hasWritten() bool {
	return j.destination.sizes[receiptName(j.Plan.stem(j.Writer, 0))] > 0
}

// follow makes the plan that of the next version.
func (p *Plan) follow(whole *manifest.Manifest) error {
	if whole.Format != p.Options.Format {
		return fmt.Errorf("it is %s, so pass --output-format %[1]s (format=%[1]q)", whole.Format)
	}
	last := strings.TrimPrefix(whole.Shards[len(whole.Shards)-1].Name, manifest.ShardPrefix)
	number, err := strconv.Atoi(last[:strings.IndexAny(last, "-.")])
	if err != nil {
		return err
	}
	p.Base, p.First, p.BaseSchema = len(whole.Versions), number+1, whole.Latest().Schema
	if p.Schema == nil {
		return nil
	}
	// A misfit should show now, and leave no unfinished append.
	s, err := newSchemas(p)
	if err != nil {
		return err
	}
	return s.admit(s.probe)
}

// clear deletes an earlier pack or, with Append, only its unfinished part. Other files stay.
func (j *Job) clear(ctx context.Context, whole *manifest.Manifest) error {
	d := j.destination
	// A plan that no job has keeps readers away, and makes a later run ask for the flag again.
	if err := d.putJSON(ctx, manifest.PlanName, Plan{Layout: manifest.Layout, Base: j.Plan.Base}); err != nil {
		return err
	}
	doomed := func(name string) bool { return isOurs(name) && name != manifest.PlanName }
	if j.Plan.Base > 0 {
		kept := map[string]bool{manifest.PlanName: true}
		for _, shard := range whole.Shards {
			kept[shard.Name] = true
		}
		doomed = func(name string) bool {
			return !kept[name] && (manifest.IsShard(name) || strings.HasPrefix(name, manifest.WorkFolder))
		}
	} else if err := d.remove(ctx, manifest.Name, index.PublishedFolder+"/manifest"); err != nil {
		return err
	}
	if err := d.abortUploads(ctx, manifest.ShardPrefix, index.PublishedFolder+"/"); err != nil {
		return err
	}
	if others := d.names(func(name string) bool { return isData(name) && !isOurs(name) }); len(others) > 0 {
		d.notify(fmt.Sprintf("%d other files stay in %s, and it will not open while any of them looks like data: %s", len(others), d.URL(""), examples(others)))
	}
	return d.remove(ctx, d.names(doomed)...)
}

func (j *Job) resume(ctx context.Context) error {
	own := manifest.ShardPrefix
	if j.Plan.Writers > 1 {
		own = strings.TrimSuffix(j.Plan.stem(j.Writer, 0), "00000")
	}
	if err := j.destination.abortUploads(ctx, own); err != nil {
		return err
	}
	if err := j.findPending(ctx); err != nil {
		return err
	}
	if done := j.Shards + max(0, len(j.Plan.Starts)-1) - len(j.Pending); done > 0 {
		j.Options.Notify("going on from an interrupted run, which has written " + plural.Of(done, "shard"))
	}
	return nil
}

func (j *Job) findPending(ctx context.Context) error {
	receipts, err := j.destination.receipts(ctx, &j.Plan, j.Writer)
	j.Pending, j.Shards, j.Taken, j.Batch = []int{}, 0, 0, j.Plan.Estimate.Batch()
	for number, r := range receipts {
		if r == nil {
			j.Pending = append(j.Pending, number)
		} else if j.Plan.Starts == nil {
			j.Shards, j.Taken, j.Ended = number+1, j.Taken+r.Samples+r.Skipped, r.Last
		}
	}
	return err
}
