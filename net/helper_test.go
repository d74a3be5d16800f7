package xnet

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// overflow is more than the kernel buffers for a connection that is not read.
const overflow = 16 << 20

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantErr(tb testing.TB, err error, targets ...error) {
	tb.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			tb.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(b)
	return b
}

func wire(payloads ...[]byte) (stream []byte) {
	for _, p := range payloads {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(p))), p...)
	}
	return stream
}

// eventually waits for a state that real sockets reach in their own time.
func eventually(tb testing.TB, what string, cond func() bool) {
	tb.Helper()
	for end := time.Now().Add(30 * time.Second); !cond(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(end) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *Conn) is(cond func() bool) func() bool {
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return cond()
	}
}

func soon(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), 10*time.Millisecond)
	tb.Cleanup(cancel)
	return ctx
}

func async(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

// suiteRing is set in the run of all tests on io_uring. Every listen and dial then uses it.
var suiteRing Option

// lendOnLoopback makes a connection go on lending although the kernel copies.
func lendOnLoopback(c *config) { c.zeroCopy.MaxCopied = math.MaxUint64 }

func listen(tb testing.TB, network string, opts ...Option) *Listener {
	addr := ""
	if network == "unix" {
		testenv.NeedUnixSockets(tb)
		dir, err := os.MkdirTemp("", "x") // TempDir's name can be too long for a socket
		check(tb, err)
		tb.Cleanup(func() { os.RemoveAll(dir) })
		addr = filepath.Join(dir, "s")
	}
	ln, err := Listen(tb.Context(), network, addr, append([]Option{suiteRing}, opts...)...)
	check(tb, err)
	tb.Cleanup(func() { ln.Close() })
	return ln
}

func dial(tb testing.TB, ln *Listener, opts ...Option) *Conn {
	c, err := Dial(tb.Context(), ln.Addr().Network(), ln.Addr().String(), append([]Option{suiteRing}, opts...)...)
	check(tb, err)
	tb.Cleanup(func() { _ = c.abort(errClosed) })
	return c
}

// opaque hides a socket's type, which selects the portable path.
type opaque struct{ net.Conn }

func pair(tb testing.TB, kind string, opts ...Option) (a, b *Conn) {
	if kind == "wrapped" {
		a, b = pair(tb, "tcp")
		a, b = Wrap(opaque{a.nc}, opts...), Wrap(opaque{b.nc}, opts...)
		tb.Cleanup(func() { _ = a.abort(errClosed) })
	} else {
		ln := listen(tb, kind, opts...)
		a = dial(tb, ln, opts...)
		var err error
		b, err = ln.Accept(tb.Context())
		check(tb, err)
	}
	tb.Cleanup(func() { _ = b.abort(errClosed) })
	return a, b
}

func kinds() []string {
	if suiteRing != nil { // only TCP uses it
		return []string{"tcp"}
	}
	return []string{"tcp", "unix", "wrapped"}
}

// eachKind runs a test over each kind of connection: a dialled, b accepted.
func eachKind(t *testing.T, test func(t *testing.T, a, b *Conn), opts ...Option) {
	for _, kind := range kinds() {
		t.Run(kind, func(t *testing.T) {
			a, b := pair(t, kind, opts...)
			test(t, a, b)
		})
	}
}

func put(tb testing.TB, c *Conn, stream []byte) {
	tb.Helper()
	_, err := c.Write(stream)
	check(tb, err)
}

func wantFrame(tb testing.TB, c *Conn, want []byte) {
	tb.Helper()
	b, err := c.RecvFrame(tb.Context())
	check(tb, err)
	defer b.Release()
	if !bytes.Equal(b.Bytes(), want) {
		tb.Fatalf("got %d bytes %.20q, want %d bytes %.20q", b.Len(), b.Bytes(), len(want), want)
	}
}

func recvErr(ctx context.Context, c *Conn) error {
	b, err := c.RecvFrame(ctx)
	b.Release()
	return err
}

func newLoop(tb testing.TB, opts ...xtc.Option) proc.Option {
	l := xtc.NewLoop(append([]xtc.Option{xtc.WithLogger(slog.New(slog.DiscardHandler))}, opts...)...)
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		check(tb, l.Shutdown(ctx))
	})
	return proc.WithLoop(l)
}

func start(tb testing.TB, s proc.Spec, opts ...proc.Option) proc.PID {
	tb.Helper()
	pid, err := s.Start(tb.Context(), opts...)
	check(tb, err)
	return pid
}

// An inbox is a process that receives only when the test asks it to.
type inbox struct {
	pid  proc.PID
	asks chan chan proc.Msg
}

func newInbox(tb testing.TB, opts ...proc.Option) inbox {
	in := inbox{asks: make(chan chan proc.Msg)}
	in.pid = start(tb, proc.Func(func(p *proc.Proc) error {
		for {
			select {
			case reply := <-in.asks:
				m, _ := p.RecvTimeout(30 * time.Second)
				reply <- m
			case <-p.Done():
				return nil
			}
		}
	}), append(opts, newLoop(tb))...)
	return in
}

func (in inbox) next() proc.Msg {
	reply := make(chan proc.Msg)
	in.asks <- reply
	return <-reply
}

func (in inbox) wantFrame(tb testing.TB, c *Conn, want []byte) {
	tb.Helper()
	m := in.next()
	defer m.Release()
	if m.Value != c || !bytes.Equal(m.Bytes(), want) {
		tb.Fatalf("got %T with %.20q, want the frame %.20q", m.Value, m.Bytes(), want)
	}
}

func (in inbox) wantClosed(tb testing.TB, c *Conn, reason error) {
	tb.Helper()
	m := in.next()
	closed, _ := m.Value.(Closed)
	if closed.Conn != c {
		tb.Fatalf("got %T, want Closed", m.Value)
	}
	wantErr(tb, closed.Err, reason)
}

func (in inbox) wantEmpty(tb testing.TB) {
	tb.Helper()
	check(tb, in.pid.SendValue("mark"))
	if m := in.next(); m.Value != "mark" {
		tb.Fatalf("got %v, want nothing", m.Value)
	}
}

// pumped is a connection's process that handles its frames with h.
func pumped(h proc.Handler) func(*Conn) proc.Spec {
	return func(c *Conn) proc.Spec {
		return proc.Init(func(p *proc.Proc) (proc.Body, error) {
			_, err := c.Pump(p.Self(), 64)
			return h, err
		})
	}
}

func echo(p *proc.Proc, m proc.Msg) error {
	if c, ok := m.Value.(*Conn); ok {
		return c.SendFrameOwned(p, m.Buf)
	}
	return proc.ErrDone
}

func wantEcho(tb testing.TB, c *Conn) {
	tb.Helper()
	check(tb, c.SendFrame(tb.Context(), []byte("ping")))
	wantFrame(tb, c, []byte("ping"))
}
