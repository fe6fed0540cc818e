package mds

import (
	"crypto/md5"  //nolint:gosec // The writer chose it.
	"crypto/sha1" //nolint:gosec // The writer chose it.
	"crypto/sha256"
	"crypto/sha3"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	"github.com/zeebo/xxh3"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/crypto/blake2s"

	"headrace/internal/store"
)

type digest interface {
	io.Writer
	Sum(b []byte) []byte
}

type algorithm struct {
	name string
	new  func() digest
}

// algorithms are all that MDSWriter offers, the fastest first.
var algorithms = []algorithm{
	{"xxh3_64", func() digest { return xxh3.New() }},
	{"xxh3_128", func() digest { return wideXXH3{xxh3.New()} }},
	{"xxh128", func() digest { return wideXXH3{xxh3.New()} }},
	{"xxh64", func() digest { return xxhash.New() }},
	{"xxh32", func() digest { return newXXH32() }},
	{"sha1", func() digest { return sha1.New() }},
	{"sha256", func() digest { return sha256.New() }},
	{"sha224", func() digest { return sha256.New224() }},
	{"blake2b", func() digest { h, _ := blake2b.New512(nil); return h }}, // only a key can be at fault
	{"md5", func() digest { return md5.New() }},
	{"sha512", func() digest { return sha512.New() }},
	{"sha384", func() digest { return sha512.New384() }},
	{"blake2s", func() digest { h, _ := blake2s.New256(nil); return h }},
	{"sha3_224", func() digest { return sha3.New224() }},
	{"sha3_256", func() digest { return sha3.New256() }},
	{"sha3_384", func() digest { return sha3.New384() }},
	{"sha3_512", func() digest { return sha3.New512() }},
}

type wideXXH3 struct{ *xxh3.Hasher }

func (h wideXXH3) Sum(b []byte) []byte {
	sum := h.Sum128().Bytes()
	return append(b, sum[:]...)
}

// sum is one stored hash of a shard.
type sum struct {
	*algorithm
	want string
	size int64

	// mutex guards a whole read of the shard, and settled means that verdict is its result.
	mutex   sync.Mutex
	settled bool
	verdict error
	// rows counts those that this process has read.
	rows atomic.Int64
}

type sums map[*store.Object]*sum

func (s sums) add(object *store.Object, hashes map[string]string) {
	for i := range algorithms {
		if want := hashes[algorithms[i].name]; want != "" {
			s[object] = &sum{algorithm: &algorithms[i], want: strings.ToLower(want), size: object.Size}
			return
		}
	}
}

// watch passes a whole shard on, but for its last bytes if it fails its hash.
func (s *sum) watch(shard io.Reader) io.Reader {
	return &hashing{sum: s, from: shard, hash: s.new(), left: s.size}
}

type hashing struct {
	sum  *sum
	from io.Reader
	hash digest
	left int64
}

func (h *hashing) Read(p []byte) (int, error) {
	n, err := h.from.Read(p)
	_, _ = h.hash.Write(p[:n]) // a hash cannot fail
	if h.left -= int64(n); h.left == 0 {
		if got := hex.EncodeToString(h.hash.Sum(nil)); got != h.sum.want {
			return 0, fmt.Errorf("it fails its hash: its %s is %s, and index.json says %s", h.sum.name, got, h.sum.want)
		}
	}
	return n, err
}
