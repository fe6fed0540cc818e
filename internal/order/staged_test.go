package order

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzPlace(f *testing.F) {
	good := Place{Pass: 1, Turn: 1, Done: 300, Skip: 2, Open: []OpenBlock{{4, 5}, {6, 70_000}}, Kept: []int64{8}}.Encode()
	f.Add(good)
	f.Add(good[:len(good)-3])
	f.Fuzz(func(t *testing.T, text string) {
		route := &Route{Width: 2}
		place, ok := route.Place(Mark{Place: text})
		require.True(t, ok || text != good)
		require.Len(t, place.Open, 2)
		again, _ := route.Place(Mark{Place: place.Encode()})
		require.Equal(t, place.Encode(), again.Encode())
	})
}
