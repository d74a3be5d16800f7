package xtls

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	ok = looptest.OK
	is = looptest.Is
)

func says(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got error %v, want one that says %q", err, text)
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(b)
	return b
}

func async(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func tempFile(t *testing.T, content []byte) *os.File {
	path := filepath.Join(testenv.TempDir(t), "file")
	ok(t, os.WriteFile(path, content, 0o600))
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	ok(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func listen(t *testing.T, cfg *tls.Config, opts ...Option) *xnet.Listener {
	ln, err := Listen(t.Context(), "tcp", "", cfg, opts...)
	ok(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func dialPlain(t *testing.T, addr net.Addr) net.Conn {
	c, err := net.Dial("tcp", addr.String())
	ok(t, err)
	t.Cleanup(func() { c.Close() })
	ok(t, c.SetDeadline(time.Now().Add(looptest.Patience)))
	return c
}

func sockets(t *testing.T) (a, b net.Conn) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	defer ln.Close()
	a = dialPlain(t, ln.Addr())
	b, err = ln.Accept()
	ok(t, err)
	t.Cleanup(func() { b.Close() })
	ok(t, b.SetDeadline(time.Now().Add(looptest.Patience)))
	return a, b
}

// A spy is the stream under a peer. It can hold back what the peer writes, and
// notes whether the peer had to see the stream end.
type spy struct {
	net.Conn
	held  *bytes.Buffer
	seen  records
	ended atomic.Bool
}

func (s *spy) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.seen.add(p[:n])
	s.ended.Store(err != nil)
	return n, err
}

func (s *spy) Write(p []byte) (int, error) {
	if s.held != nil {
		return s.held.Write(p)
	}
	return s.Conn.Write(p)
}

// A link is one of our connections with crypto/tls at the other end.
type link struct {
	*xnet.Conn
	peer *tls.Conn
	spy  *spy
}

type role struct {
	name   string
	client bool
	ours   func(context.Context, net.Conn, *tls.Config, ...Option) (*xnet.Conn, error)
	theirs func(net.Conn, *tls.Config) *tls.Conn
}

var asClient, asServer = role{"client", true, Client, tls.Server}, role{"server", false, Server, tls.Client}

func bothRoles(t *testing.T, f func(t *testing.T, r role)) {
	for _, r := range []role{asClient, asServer} {
		t.Run(r.name, func(t *testing.T) { f(t, r) })
	}
}

func (r role) link(t *testing.T, client, server *tls.Config, opts ...Option) link {
	t.Helper()
	if !r.client {
		client, server = server, client
	}
	a, b := sockets(t)
	l := link{spy: &spy{Conn: b}}
	l.peer = r.theirs(l.spy, server)
	done := async(l.peer.Handshake)
	var err error
	l.Conn, err = r.ours(t.Context(), a, client, opts...)
	ok(t, err)
	t.Cleanup(func() { l.Close() })
	ok(t, <-done)
	if len(opts) > 0 {
		checkKernel(t, l.Conn)
	}
	return l
}

// pass checks that data gets from one end to the other.
func pass(t *testing.T, from io.Writer, to io.Reader, data []byte) {
	t.Helper()
	done := async(func() error { _, err := from.Write(data); return err })
	expect(t, to, data)
	ok(t, <-done)
}

func expect(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	ok(t, err)
	if !bytes.Equal(got, want) {
		t.Fatal("the bytes differ")
	}
}

func readErr(r io.Reader) error {
	_, err := r.Read(make([]byte, 1))
	return err
}

func (l link) talk(t *testing.T) {
	t.Helper()
	pass(t, l, l.peer, noise(20_000))
	pass(t, l.peer, l, noise(20_001))
}

// hold returns the records in which the peer would have sent data.
func (l link) hold(t *testing.T, data string) []byte {
	l.spy.held = new(bytes.Buffer)
	defer func() { l.spy.held = nil }()
	_, err := l.peer.Write([]byte(data))
	ok(t, err)
	return l.spy.held.Bytes()
}

// inject sends bytes past the peer.
func (l link) inject(t *testing.T, b []byte) {
	_, err := l.spy.Conn.Write(b)
	ok(t, err)
}

// checkKernel says whether the kernel has taken c over, as it must where that is required.
func checkKernel(t *testing.T, c *xnet.Conn) bool {
	t.Helper()
	s := Kernel(c)
	if s.Send == nil && s.Recv == nil {
		return true
	}
	if os.Getenv("XTC_REQUIRE_KTLS") == "1" {
		t.Fatalf("kernel TLS is required: send: %v; receive: %v", s.Send, s.Recv)
	}
	says(t, s.Recv, "no kernel TLS: ")
	return false
}
