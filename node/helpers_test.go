package node_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/buf"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

func scaled(n int) int {
	if testenv.Race {
		return n / 10
	}
	return n
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func errOf[T any](_ T, err error) error { return err }

func says(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got error %v, want one with %q", err, text)
	}
}

// bubble runs f in virtual time, and fails the test if a Buf outlives its loops.
func bubble(t *testing.T, f func(t *testing.T, p *proc.Proc)) {
	t.Helper()
	tracker := buf.Track(func() bool { return true })
	defer func() {
		if left := tracker.Stop(); len(left) > 0 && !t.Failed() {
			t.Errorf("unreleased Bufs: %v", left)
		}
	}()
	lt.Bubble(t, f)
}

// A site is a node with its loop.
type site struct {
	*node.Node
	loop *xtc.Loop
}

func siteOn(l *xtc.Loop, c node.Config) site { return site{must(node.New(l, c)), l} }

func (s site) start(tb testing.TB, spec proc.Spec, opts ...proc.Option) proc.PID {
	tb.Helper()
	return lt.Start(tb, context.Background(), spec, append(opts, proc.WithLoop(s.loop))...)
}

// sees returns the PID by which s knows a process of other.
func (s site) sees(other site, pid proc.PID) proc.PID { return s.Import(other.Export(pid)) }

// A tap is a connection that can be watched and held up.
type tap struct {
	*xnet.Conn
	frames       atomic.Int64
	onSend       atomic.Pointer[func(pieces [][]byte)]
	onRecv       atomic.Pointer[func(frame []byte)]
	sends, recvs gate
}

func (c *tap) SendFramev(ctx context.Context, pieces ...[]byte) error {
	c.sends.pass()
	c.frames.Add(1)
	if f := c.onSend.Load(); f != nil {
		(*f)(pieces)
	}
	return c.Conn.SendFramev(ctx, pieces...)
}

func (c *tap) RecvFrame(ctx context.Context) (xtc.Buf, error) {
	b, err := c.Conn.RecvFrame(ctx)
	c.recvs.pass()
	if f := c.onRecv.Load(); f != nil && err == nil {
		(*f)(b.Bytes())
	}
	return b, err
}

func (c *tap) Close() error {
	defer c.sends.open()
	defer c.recvs.open()
	return c.Conn.Close()
}

type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.Store(new(make(chan struct{}))) }

func (g *gate) open() {
	if c := g.opened.Swap(nil); c != nil {
		close(*c)
	}
}

func (g *gate) pass() {
	if c := g.opened.Load(); c != nil {
		<-*c
	}
}

func pipe() (a, b *tap) {
	x, y := net.Pipe()
	return &tap{Conn: xnet.Wrap(x)}, &tap{Conn: xnet.Wrap(y)}
}

// An end is one side's view of a link.
type end struct {
	site
	conn *tap
	link *node.Link
	err  error
}

func tryJoin(a, b site) (x, y end) {
	x.site, y.site = a, b
	x.conn, y.conn = pipe()
	var wg sync.WaitGroup
	wg.Go(func() { y.link, y.err = b.Accept(context.Background(), y.conn) })
	x.link, x.err = a.Connect(context.Background(), x.conn)
	wg.Wait()
	return x, y
}

func join(tb testing.TB, a, b site) (x, y end) {
	tb.Helper()
	x, y = tryJoin(a, b)
	lt.OK(tb, errors.Join(x.err, y.err))
	return x, y
}

// A pair is the test's own loop and another, joined.
type pair struct{ near, far end }

func newPair(tb testing.TB, p *proc.Proc, c node.Config) (w pair) {
	w.near, w.far = join(tb, siteOn(p.Loop(), c), siteOn(lt.New(tb), c))
	return w
}

// start starts a process on the far side, and returns the near side's PID for it.
func (w pair) start(tb testing.TB, spec proc.Spec, opts ...proc.Option) proc.PID {
	tb.Helper()
	return w.near.sees(w.far.site, w.far.start(tb, spec, opts...))
}

// real returns the far side's PID for what the near side knows as pid.
func (w pair) real(pid proc.PID) proc.PID { return w.far.sees(w.near.site, pid) }

var usual = node.Config{Encoding: node.Encoding{
	Types:  []node.Type{node.NewType[parcel]("parcel"), node.NewType[*parcel]("*parcel")},
	Errors: []error{errBoom},
}}

// bothWays runs f from the side that connected, and from the side that accepted.
func bothWays(t *testing.T, f func(t *testing.T, p *proc.Proc, w pair)) {
	t.Run("connector", func(t *testing.T) {
		bubble(t, func(t *testing.T, p *proc.Proc) { f(t, p, newPair(t, p, usual)) })
	})
	t.Run("acceptor", func(t *testing.T) {
		bubble(t, func(t *testing.T, p *proc.Proc) {
			far, near := join(t, siteOn(lt.New(t), usual), siteOn(p.Loop(), usual))
			f(t, p, pair{near, far})
		})
	})
}

type parcel struct {
	Text  string
	Who   proc.PID
	Ptr   *proc.PID
	List  []proc.PID
	Index map[proc.PID]proc.PID
}

var (
	echo   = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
	mirror = svr.NewMethod[parcel, parcel]("mirror")
	double = svr.NewMethod[int, int]("double")
	run    = svr.NewMethod[xtc.Buf, int]("run")
)

// server echoes messages to their senders, and gives calls of run to f.
func server(f func(ctx context.Context) (int, error), more ...svr.Route[struct{}]) svr.Def[struct{}] {
	return svr.Def[struct{}]{
		Init: func(*proc.Proc) (struct{}, error) { return struct{}{}, nil },
		Routes: append(more,
			svr.Handle(echo, func(_ struct{}, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
			svr.Handle(mirror, func(_ struct{}, _ context.Context, v parcel) (parcel, error) { return v, nil }),
			svr.Handle(double, func(_ struct{}, _ context.Context, n int) (int, error) { return 2 * n, nil }),
			svr.Handle(run, func(_ struct{}, ctx context.Context, b xtc.Buf) (int, error) {
				b.Release()
				return f(ctx)
			}),
		),
		Info: func(_ struct{}, p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			_ = proc.SendWait(p, m.From, m)
			return nil
		},
	}
}

func hang(ctx context.Context) (int, error) {
	<-ctx.Done()
	return 0, ctx.Err()
}

// idle never receives.
var idle = proc.Func(func(p *proc.Proc) error { return errOf(hang(p)) })

// works fails the test unless a server answers at to.
func works(tb testing.TB, p *proc.Proc, to proc.Addr) {
	tb.Helper()
	n, err := double.Call(p, to, 21)
	lt.OK(tb, err)
	lt.Equal(tb, n, 42)
}

func filled(n int) xtc.Buf {
	b := xtc.Alloc(n)
	copy(b.Bytes(), pattern(n))
	return b
}

func pattern(n int) []byte { return bytes.Repeat([]byte{1, 2, 3, 4, 5, 6, byte(n)}, n/7+1)[:n] }

// intact releases b, which must be valid and as filled made it.
func intact(tb testing.TB, b xtc.Buf, n int) {
	tb.Helper()
	if !bytes.Equal(b.Bytes(), pattern(n)) {
		tb.Fatalf("got %d bytes, which are not the %d that were sent", b.Len(), n)
	}
	b.Release()
}

func consumed(tb testing.TB, b xtc.Buf) {
	tb.Helper()
	lt.Panics(tb, func() { b.Bytes() })
}

func started(tb testing.TB, err error, want bool) {
	tb.Helper()
	if e, ok := errors.AsType[*svr.CallError](err); !ok || e.Started != want {
		tb.Fatalf("got %#v, want a CallError with Started %v", err, want)
	}
}

// silent fails the test if p has mail once all is at rest.
func silent(tb testing.TB, p *proc.Proc) {
	tb.Helper()
	synctest.Wait()
	if m, err := p.RecvTimeout(0); err == nil {
		tb.Fatalf("unexpected message %+v", m.Value)
	}
}

func next(tb testing.TB, p *proc.Proc) proc.Msg {
	tb.Helper()
	m, err := p.RecvTimeout(lt.Patience)
	lt.OK(tb, err)
	return m
}
