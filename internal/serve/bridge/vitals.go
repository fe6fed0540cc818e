package bridge

import (
	"context"
	"runtime"
)

// The call "vitals" tells a long run, such as bench/soak, what the system cannot see of the engine.
func init() {
	register("vitals", func(context.Context, *exchange, struct{}) (any, error) {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return map[string]any{"goroutines": runtime.NumGoroutine(), "live_heap": stats.HeapAlloc}, nil
	})
}
