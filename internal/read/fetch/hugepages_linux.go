package fetch

import (
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// adviceStep is small because Go clears, and so touches, all of an allocation that starts on a used page.
const adviceStep = 8 << 20

// preferHugePages asks for huge pages under the next bytes of heap, which spares hundreds of thousands of page
// faults before the first batch. Go has no setting for it, but it reuses address space, and the advice stays there.
func preferHugePages(bytes int64) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var held [][]byte
	for ; bytes > 0; bytes -= adviceStep {
		step := make([]byte, adviceStep)
		_ = unix.Madvise(step, unix.MADV_HUGEPAGE) // only a hint
		held = append(held, step)
	}
	runtime.KeepAlive(held)
	debug.FreeOSMemory()
}
