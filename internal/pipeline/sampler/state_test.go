package sampler

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzState(f *testing.F) {
	const good = `{"epoch": 1, "taken": 3, "world_size": 2, "seed": 9007199254740993, "sampler": {"version": 1, "epoch": 1, "given": 3}}`
	f.Add(good)
	f.Add("null")
	f.Fuzz(func(t *testing.T, text string) {
		saved, own, err := restore([]byte(text), 2)
		if text == good {
			require.Equal(t, `{"epoch":1,"seed":9007199254740993,"taken":0}`, string(own))
		}
		if err == nil {
			require.True(t, json.Valid(own))
			require.GreaterOrEqual(t, min(saved.Taken, saved.Sampler.Epoch, saved.Sampler.Given), int64(0))
		}
	})
}
