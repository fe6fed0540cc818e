package fetch

import (
	"fmt"
	"runtime/debug"

	"github.com/apache/arrow-go/v18/arrow"

	"headrace/internal/table"
)

// Sample is one decoded sample, and where it comes from.
type Sample struct {
	table.Ref
	ID    int64
	Shard int
}

// sampleBytes is what a Sample takes in a list.
const sampleBytes = 32

// Fault returns the error of a sample that could not be decoded.
func (s Sample) Fault() error { return s.Chunk.Faults[s.Row] }

// Detach copies samples out of the memory that they were read into.
func Detach(schema *arrow.Schema, samples []Sample) error {
	if len(samples) == 0 {
		return nil
	}
	refs := make([]table.Ref, len(samples))
	for i, sample := range samples {
		refs[i] = sample.Ref
	}
	chunk, err := table.Gather(schema, refs)
	if err != nil {
		return err
	}
	copyBlobs(chunk)
	chunk.Faults = map[int]error{}
	for i, sample := range samples {
		if fault := sample.Fault(); fault != nil {
			chunk.Faults[i] = fault
		}
		samples[i].Ref = table.Ref{Chunk: chunk, Row: i}
	}
	return nil
}

// copyBlobs moves a chunk's blobs into memory of its own.
func copyBlobs(chunk *table.Chunk) {
	for n, column := range chunk.Columns {
		size := 0
		for _, blob := range column.Blobs {
			size += len(blob)
		}
		memory := make([]byte, 0, size)
		for i, blob := range column.Blobs {
			if blob != nil {
				memory = append(memory, blob...)
				column.Blobs[i] = memory[len(memory)-len(blob) : len(memory) : len(memory)]
			}
		}
		chunk.Columns[n].Aliased = false
	}
}

// guard turns a reader's panic on some unforeseen input into an error that names the object.
func guard(name func() string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: the reader failed, on a corrupt file or through a bug in Headrace: %v\n%s", name(), cause, debug.Stack())
	}
}
