package fetch

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"headrace/internal/store/retry"
)

func TestAnIdlePartHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := NewBudget(t.Context(), 452<<20, nil) // 300 MiB for data
		ctx, end := context.WithCancel(t.Context())
		defer end()
		idle, busy := whole.Part(ctx), whole.Part(t.Context())
		require.EqualValues(t, 150<<20, idle.dataLimit())
		require.NoError(t, idle.acquire(150<<20, batchNeed))
		idle.update(func() { idle.pending++ })

		require.NoError(t, busy.acquire(200<<20, batchNeed))
		require.EqualValues(t, 300<<20, idle.dataLimit()+busy.dataLimit())
		idle.update(func() { idle.pending-- })
		require.ErrorContains(t, idle.acquire(1<<20, batchNeed), "raise memory")

		end()
		synctest.Wait()
		require.EqualValues(t, 300<<20, busy.dataLimit())
	})
}

func TestReadAheadFollowsTheTrainersPaceAndTheStoresLatency(t *testing.T) {
	allows := func(latency time.Duration, bytesASecond, planned int64) bool {
		var ahead readAhead
		ahead.read(latency)
		for i := range 10 {
			ahead.deliver(demand{bytes: bytesASecond / 50}, time.Unix(1, 0).Add(time.Duration(i)*20*time.Millisecond))
		}
		ahead.planned.bytes = planned
		return ahead.due(new(retry.Counters))
	}
	require.True(t, allows(30*time.Millisecond, 1e9, 160<<20))
	require.False(t, allows(30*time.Millisecond, 1e9, 320<<20))
	require.False(t, allows(30*time.Millisecond, 1e8, 64<<20))
	require.True(t, allows(150*time.Millisecond, 1e9, 320<<20))
	require.False(t, allows(150*time.Millisecond, 1e7, 48<<20))
}

func TestTheHeapHasRoomForAllData(t *testing.T) {
	for room := int64(LeastMemory); room < 8<<30; room += room / 7 {
		data := (&allowance{memory: room}).whole()
		require.Greater(t, heapIn(room), data+16<<20, "in %d bytes", room)
	}
}
