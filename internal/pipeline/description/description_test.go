package description

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// It opens nothing, as a description may name any address.
func FuzzDescription(f *testing.F) {
	f.Add(`{source: [a], views: [filter: x = 1, select: [1], windows: {length: 8}, decode: {jpg: {size: [2, 3], mean: 0.5}}, rename: {1: b}]}`)
	f.Add(`{mix: [{source: a}, {source: b}], weights: {0: [1, 2], 9: [2, 1]}, epoch: 100}`)
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse([]byte(text))
		if err != nil {
			return
		}
		_, _ = d.mixSettings()
		steps, _ := stepsOf(d.Views)
		for _, step := range steps {
			require.True(t, json.Valid(step))
		}
	})
}
