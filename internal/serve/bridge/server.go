// Package bridge serves one dataset to the Python process that started the engine. Requests come as sockets
// passed over a control socket, and batches go back through anonymous shared memory.
package bridge

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"headrace/internal/base/explain"
	"headrace/internal/format/lance"
	"headrace/internal/transform/recipe"
)

type reply struct {
	Notices []string `json:"notices,omitempty"`
	Error   string   `json:"error,omitempty"`
	// Code marks an error that the caller acts on.
	Code string `json:"code,omitempty"`
	// Result is absent from a reply that only carries notices.
	Result any `json:"result,omitempty"`
}

type server struct {
	mutex   sync.Mutex
	sources map[int]*recipe.Views
	notices []string
	open    map[*channel]bool
}

// Serve answers requests on the control socket until it closes or the parent process ends.
func Serve(controlFD int) error {
	control, err := unixConn(controlFD)
	if err != nil {
		return err
	}
	// A process forked without Python's knowledge could keep the socket open after the parent is killed.
	go func(parent int) {
		for os.Getppid() == parent {
			time.Sleep(200 * time.Millisecond)
		}
		control.Close()
	}(os.Getppid())

	s := &server{sources: map[int]*recipe.Views{}, open: map[*channel]bool{}}
	for {
		c, err := accept(control)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		go s.answer(c)
	}
}

// notify queues a message for the next reply. If none comes soon, as in an outage, all open requests are told:
// one of them is what the trainer waits for, and Python shows each message once.
func (s *server) notify(message string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.notices = append(s.notices, message)
	time.AfterFunc(noticeDelay, func() { s.announce(message) })
}

const noticeDelay = 200 * time.Millisecond

func (s *server) announce(message string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !slices.Contains(s.notices, message) {
		return
	}
	for c := range s.open {
		go func() { _ = c.send(reply{Notices: []string{message}}, nil) }() // the caller may have gone
	}
}

func (s *server) track(c *channel) (done func()) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.open[c] = true
	return func() {
		s.mutex.Lock()
		defer s.mutex.Unlock()
		delete(s.open, c)
	}
}

func (s *server) reply(c *channel, r reply, file *os.File) error {
	s.mutex.Lock()
	r.Notices, s.notices = s.notices, nil
	s.mutex.Unlock()
	return c.send(r, file)
}

func (s *server) answer(c *channel) {
	defer c.conn.Close()
	defer s.track(c)()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	receipts, closed := make(chan byte, 2*(mostWaiting+mostHeld)), make(chan struct{})
	x := &exchange{server: s, channel: c, receipts: receipts}
	err := c.receive(&x.request)
	go func() {
		defer close(closed)
		defer cancel()
		c.forward(ctx, receipts)
	}()
	if err == nil {
		err = x.run(ctx)
	}
	if err != nil {
		failure := reply{Error: explain.Text(err)}
		var coded interface{ Code() string }
		if errors.Is(err, lance.ErrDataset) {
			failure.Code = "lance"
		} else if errors.As(err, &coded) {
			failure.Code = coded.Code()
		}
		_ = s.reply(c, failure, nil) // the caller may have gone
	}
	// The caller closes first: a socket that is closed with unread receipts is reset, and loses the last replies.
	cancel()
	_ = c.conn.CloseWrite()
	<-closed
}
