// Package progress shows how long work is getting on: as a bar on a terminal, and as a line now and then elsewhere.
package progress

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// quietFor keeps quick work silent.
	quietFor     = 500 * time.Millisecond
	betweenLines = 15 * time.Second
)

// Meter follows one piece of work.
type Meter struct {
	mutex    sync.Mutex
	label    string
	bytes    bool
	notify   func(string)
	reported time.Time
	bar      *progressbar.ProgressBar
}

// New returns a meter of bytes or of things. Where stderr is no terminal, notify, if set, gets the lines.
func New(label string, bytes bool, notify func(string)) *Meter {
	return &Meter{label: label, bytes: bytes, notify: notify, reported: time.Now()}
}

var onTerminal = sync.OnceValue(func() bool { return term.IsTerminal(int(os.Stderr.Fd())) })

// Set says how much is done. A negative total is unknown.
func (m *Meter) Set(done, total int64) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	switch waited := time.Since(m.reported); {
	case m.bar != nil:
		_ = m.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
	case total == 0 || done == total:
	case onTerminal() && waited > quietFor:
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetDescription(m.label), progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionShowBytes(m.bytes), progressbar.OptionShowCount(), progressbar.OptionShowTotalBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		_ = m.bar.Set64(done)
	case m.notify != nil && total > 0 && waited > betweenLines:
		m.reported = time.Now()
		m.notify(fmt.Sprintf("%s: %d%%", m.label, 100*done/total))
	}
}

// Close takes the bar away.
func (m *Meter) Close() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.bar != nil {
		_ = m.bar.Finish()
	}
}
