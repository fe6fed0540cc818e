// Package flight serves ranks' batches over Arrow Flight.
package flight

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/apache/arrow-go/v18/arrow/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"headrace/internal/pipeline/description"
)

// Settings say where and to whom the server answers.
type Settings struct {
	Listen string
	// Token is what clients send as "authorization: Bearer TOKEN". Without one, Listen must be loopback.
	Token string
	// Certificate and Key are PEM files, which turn TLS on.
	Certificate, Key string
	// Memory caps each stream, and Streams their number.
	Memory  int64
	Streams int
	Notify  func(message string)
}

// Server is listening, and answers once Serve is called.
type Server struct {
	// URL is where clients connect.
	URL      string
	settings Settings
	listener net.Listener
	grpc     *grpc.Server
}

const largestRequest = 4 << 20

// Listen checks the settings, and takes the port. It comes before any dataset is opened, which can take long.
func Listen(s Settings) (*Server, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q (%w): write HOST:PORT", s.Listen, err)
	}
	switch exposed := !address.IP.IsLoopback(); {
	case exposed && s.Token == "":
		return nil, fmt.Errorf("%s can be reached from other machines, so it needs a token: set HEADRACE_TOKEN, or pass --token-file", s.Listen)
	case s.Streams < 1:
		return nil, fmt.Errorf("--max-streams must be at least 1, not %d", s.Streams)
	case exposed && s.Certificate == "":
		s.Notify("the token and the data cross the network unencrypted: pass --tls-cert and --tls-key")
	}
	scheme, options := "grpc", []grpc.ServerOption{
		grpc.MaxRecvMsgSize(largestRequest),
		// A client that has vanished gives its stream back within a minute.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second, Timeout: 30 * time.Second}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.admit(ctx); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := s.admit(stream.Context()); err != nil {
				return err
			}
			return next(server, stream)
		}),
	}
	if s.Certificate != "" || s.Key != "" {
		pair, err := tls.LoadX509KeyPair(s.Certificate, s.Key)
		if err != nil {
			return nil, fmt.Errorf("TLS needs PEM files in both --tls-cert and --tls-key: %w", err)
		}
		scheme, options = "grpc+tls", append(options, grpc.Creds(credentials.NewServerTLSFromCert(&pair)))
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return &Server{URL: scheme + "://" + listener.Addr().String(), settings: s, listener: listener, grpc: grpc.NewServer(options...)}, nil
}

func (s Settings) admit(ctx context.Context) error {
	if s.Token == "" {
		return nil
	}
	want := sha256.Sum256([]byte(s.Token))
	for _, header := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		scheme, token, _ := bytes.Cut([]byte(header), []byte(" "))
		if given := sha256.Sum256(token); bytes.EqualFold(scheme, []byte("bearer")) && subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			return nil
		}
	}
	return status.Error(codes.Unauthenticated, `send the server's token in the header "authorization: Bearer TOKEN"`)
}

// Serve offers these datasets, by name, until ctx ends.
func (s *Server) Serve(ctx context.Context, datasets map[string]*description.Opened) error {
	flight.RegisterFlightServiceServer(s.grpc, &service{datasets: datasets, memory: s.settings.Memory, streams: make(chan struct{}, s.settings.Streams)})
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	if err := s.grpc.Serve(s.listener); ctx.Err() == nil {
		return err
	}
	return nil
}
