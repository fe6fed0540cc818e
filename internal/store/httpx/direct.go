package httpx

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

const (
	handshakeFor = 20 * time.Second
	headerBytes  = 1 << 20
)

// direct makes a GET on the caller's goroutine. http.Transport hands each request through two more goroutines for
// each connection, which tells on small reads: `balance` over scattered images reads 1.11x as fast with this
// (make bench-views). Anything else goes to general.
type direct struct {
	general *http.Transport
	idle    idleConnections
}

// server is what a connection can be used for.
type server struct{ scheme, host string }

type connection struct {
	net.Conn
	server server
	// limit bounds a header.
	limit  io.LimitedReader
	reader *bufio.Reader
	writer *bufio.Writer
	since  time.Time
}

func (d *direct) takes(request *http.Request) bool {
	u := request.URL
	if request.Method != http.MethodGet || request.Body != nil || u.Scheme != "http" && u.Scheme != "https" ||
		u.Host == "" || strings.ContainsFunc(u.Host, func(r rune) bool { return r > '~' }) {
		return false
	}
	for name, values := range request.Header {
		for _, value := range values {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
				return false
			}
		}
	}
	proxy, err := d.general.Proxy(request)
	return proxy == nil && err == nil
}

// RoundTrip implements http.RoundTripper. To interrupt a read of the body, cancel the request's context.
func (d *direct) RoundTrip(request *http.Request) (*http.Response, error) {
	if !d.takes(request) {
		return d.general.RoundTrip(request)
	}
	ctx, to := request.Context(), server{request.URL.Scheme, request.URL.Host}
	for ctx.Err() == nil {
		c := d.idle.take(to)
		if c == nil {
			var err error
			if c, err = d.connect(request); err != nil {
				return nil, err
			}
			return d.exchange(c, request)
		}
		// Nobody watches an idle connection, so only using it shows that the server has closed it.
		response, err := d.exchange(c, request)
		if err == nil && response.StatusCode == http.StatusRequestTimeout {
			response.Body.Close()
		} else if !errors.As(err, new(unanswered)) {
			return response, err
		}
	}
	return nil, ctx.Err()
}

func (d *direct) connect(request *http.Request) (*connection, error) {
	ctx, u := request.Context(), request.URL
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	conn, err := d.general.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return nil, err
	}
	if u.Scheme == "https" {
		config := d.general.TLSClientConfig.Clone()
		config.ServerName = u.Hostname()
		secure := tls.Client(conn, config)
		ctx, cancel := context.WithTimeout(ctx, handshakeFor)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return nil, err
		}
		conn = secure
	}
	c := &connection{Conn: conn, server: server{u.Scheme, u.Host}, writer: bufio.NewWriterSize(conn, 2<<10)}
	c.limit.R = conn
	c.reader = bufio.NewReader(&c.limit)
	return c, nil
}

// unanswered is a failure before any byte of an answer.
type unanswered struct{ error }

func (u unanswered) Unwrap() error { return u.error }

func (d *direct) exchange(c *connection, request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	stop := context.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Unix(1, 0)) }) // fails only once it is closed
	response, err := c.ask(request)
	if err != nil {
		stop()
		c.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	b := &directBody{
		ctx: ctx, body: response.Body, left: response.ContentLength, connection: c, idle: &d.idle, stop: stop,
		reusable: !response.Close && !request.Close && response.StatusCode != http.StatusRequestTimeout,
	}
	if response.Body == http.NoBody {
		b.finish(io.EOF)
	} else {
		response.Body = b
	}
	return response, nil
}

func (c *connection) ask(request *http.Request) (*http.Response, error) {
	c.limit.N = headerBytes
	err := request.Write(c.writer)
	if err == nil {
		err = c.writer.Flush()
	}
	if err == nil {
		_, err = c.reader.Peek(1)
	}
	if err != nil {
		return nil, unanswered{err}
	}
	for {
		response, err := http.ReadResponse(c.reader, request)
		if err != nil || response.StatusCode >= http.StatusOK {
			c.limit.N = math.MaxInt64
			return response, err
		}
	}
}

// directBody gives its connection back with its last byte.
type directBody struct {
	ctx  context.Context
	body io.Reader
	// left is negative if the length is not known.
	left       int64
	connection *connection
	idle       *idleConnections
	stop       func() bool
	reusable   bool
	err        error
}

func (b *directBody) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.body.Read(p)
	if b.left -= int64(n); err == nil && b.left == 0 {
		err = io.EOF
	} else if err != nil && err != io.EOF {
		err = cmp.Or(b.ctx.Err(), err)
	}
	if err != nil {
		b.finish(err)
	}
	return n, err
}

func (b *directBody) Close() error {
	if b.err == nil {
		b.finish(http.ErrBodyReadAfterClose)
	}
	return nil
}

func (b *directBody) finish(err error) {
	b.err = err
	if c := b.connection; b.stop() && err == io.EOF && b.reusable && c.reader.Buffered() == 0 {
		b.idle.put(c)
	} else {
		c.Close()
	}
}
