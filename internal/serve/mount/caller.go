package mount

import (
	"errors"
	"time"
)

// patience is how long an interrupted call goes on. Few programs expect a harmless signal to fail a call on a file.
const patience = time.Second

var errInterrupted = errors.New("interrupted")

// caller is who waits for an answer.
type caller struct {
	thread uint32
	// direct means that the read is the program's own, and not the page cache's.
	direct bool
	// interrupted is closed when the caller gets a signal. It is nil if the call must not fail for that.
	interrupted <-chan struct{}
}

func (c caller) wait(done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-c.interrupted:
	}
	select {
	case <-done:
		return nil
	case <-time.After(patience):
		return errInterrupted
	}
}
