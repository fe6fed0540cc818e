package pack

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"headrace/internal/catalog/dataset"
	"headrace/internal/catalog/manifest"
)

// Data that can only be read in order is shuffled in two passes: into tar shards in a scratch folder, where each
// sample can be read by range, and from there.
const stageFolder = manifest.WorkFolder + "unshuffled"

func inside(folder, name string) string {
	// An address may end in a query, such as a signature.
	if start, query, found := strings.Cut(folder, "?"); found && strings.Contains(start, "://") && !strings.HasPrefix(start, "s3:") {
		return inside(start, name) + "?" + query
	}
	return strings.TrimSuffix(folder, "/") + "/" + name + "/"
}

func (j *Job) beginStaged(ctx context.Context, how claim) error {
	stage, o := j.Stage, j.Options
	if stage.Plan.Writers > 1 {
		return errors.New("several writers cannot shuffle: write the shards first, and then pack those with shuffle=True")
	} else if o.Scratch == "" && strings.HasPrefix(o.Destination, "hf://") {
		return errors.New("this source is shuffled in two passes, and the Hub would keep the first in its history: " +
			"name a folder or a bucket for it with --scratch (scratch=)")
	}
	j.Plan.Schema = stage.Plan.Schema
	if err := j.claim(ctx, how); err != nil || j.Done {
		return err
	}
	stage.Plan.Job, stage.Options = j.Plan.Job, o
	stage.Options.Layout, stage.Options.Append, stage.Options.Overwrite = stage.Plan.Options, false, !how.resume && o.Overwrite
	if stage.Options.Destination = inside(o.Destination, stageFolder); o.Scratch != "" {
		stage.Options.Destination = inside(o.Scratch, "headrace-"+j.Plan.Job)
	}
	if err := stage.open(ctx); err != nil {
		return err
	}
	o.Notify(fmt.Sprintf("the samples can only be read in order, so the shuffle takes two passes: the first goes to %s, and is deleted afterwards", stage.destination.URL("")))
	if stage.Done = j.Plan.Starts != nil && len(j.Pending) == 0; stage.Done {
		return nil // it may be half deleted
	}
	return stage.claim(ctx, claim{repeatable: how.resume, resume: how.resume})
}

// secondPass finishes the stage, writes the shards from it, and deletes it. It returns what the stage skipped.
func (j *Job) secondPass(ctx context.Context) (skipped int64, err error) {
	if err := j.Stage.open(ctx); err != nil {
		return 0, err
	}
	if j.Plan.Starts == nil || len(j.Pending) > 0 {
		staged, err := j.Stage.finish(ctx, false)
		if err != nil {
			return 0, err
		}
		if err := j.writeFromStage(ctx); err != nil {
			return 0, err
		}
		skipped = staged.Skipped
	}
	scratch := j.Stage.destination
	if err := scratch.list(ctx); err != nil {
		return 0, err
	}
	if err := scratch.remove(ctx, scratch.names(isOurs)...); err != nil {
		return 0, err
	}
	if scratch.isLocal() {
		removeEmpty(scratch.Prefix)
	}
	return skipped, scratch.Flush(ctx)
}

func (j *Job) writeFromStage(ctx context.Context) error {
	d, err := dataset.Open(ctx, dataset.Options{Sources: []string{j.Stage.Options.Destination}, StorageOptions: j.Options.StorageOptions, Notify: j.Options.Notify})
	if err != nil {
		return err
	}
	if j.input = (&input{Dataset: d}); j.Plan.Starts == nil {
		if err := j.Plan.survey(ctx, j.input, nil, sha256.New()); err != nil {
			return err
		}
		if err := j.destination.putJSON(ctx, manifest.PlanName, j.Plan); err != nil {
			return err
		}
	}
	if err := j.destination.list(ctx); err != nil {
		return err
	}
	if err := j.findPending(ctx); err != nil {
		return err
	}
	return j.Write(ctx, d, j.Pending)
}
