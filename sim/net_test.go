package sim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func netListen(t *testing.T, p *proc.Proc, network, addr string) *xnet.Listener {
	t.Helper()
	ln, err := xnet.Listen(p, network, addr)
	OK(t, err)
	return ln
}

// netPair returns both ends of a new connection to ln, which p's exit closes.
func netPair(t *testing.T, p *proc.Proc, ln *xnet.Listener) (client, server *xnet.Conn) {
	t.Helper()
	client, err := xnet.Dial(p, ln.Addr().Network(), ln.Addr().String())
	OK(t, err)
	server, err = ln.Accept(p)
	OK(t, err)
	p.AtExit(func(error) { _, _ = client.Close(), server.Close() })
	return client, server
}

func netErr[T any](_ T, err error) error { return err }

func netExpect(t *testing.T, p *proc.Proc, c *xnet.Conn, want string) {
	t.Helper()
	b, err := c.RecvFrame(p)
	OK(t, err)
	Equal(t, string(b.Bytes()), want)
	b.Release()
}

// netTest runs f for a few seeds, with a listener of each kind.
func netTest(t *testing.T, f func(p *proc.Proc, ln *xnet.Listener), opts ...sim.Option) {
	t.Helper()
	for _, network := range []string{"tcp", "unix"} {
		sim.Test(t, func(p *proc.Proc) error {
			f(p, netListen(t, p, network, "db:5432"))
			return nil
		}, append([]sim.Option{sim.WithSeeds(5), sim.WithLeakCheck()}, opts...)...)
	}
}

func TestNetAddresses(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		a, b := netListen(t, p, "tcp", ""), netListen(t, p, "tcp", "localhost:0")
		Equal(t, fmt.Sprint(a.Addr(), b.Addr().(*net.TCPAddr).Port), "127.0.0.1:32768 32769")
		client, server := netPair(t, p, a)
		Equal(t, client.LocalAddr().String(), server.RemoteAddr().String())
		Equal(t, client.RemoteAddr().String(), a.Addr().String())

		netListen(t, p, "tcp4", ":80")
		netListen(t, p, "tcp", "a:81")
		netListen(t, p, "tcp", "b:81")
		netListen(t, p, "unix", "/run/a")
		for _, taken := range [][2]string{{"tcp", "127.0.0.1:32768"}, {"tcp", ":81"}, {"tcp", "a:80"}, {"unix", "/run/a"}} {
			Is(t, netErr(xnet.Listen(p, taken[0], taken[1])), syscall.EADDRINUSE)
		}
		for _, open := range []string{":80", "anywhere:80", "A:81"} {
			OK(t, netErr(xnet.Dial(p, "tcp", open)))
		}
		OK(t, b.Close())
		for _, shut := range []string{"[::1]:80", "c:81", b.Addr().String()} {
			Is(t, netErr(xnet.Dial(p, "tcp", shut)), syscall.ECONNREFUSED)
		}
		netListen(t, p, "tcp", b.Addr().String())
		Is(t, netErr(xnet.Dial(p, "unix", "/run/b")), syscall.ENOENT)
		for _, bad := range []string{"a", "a:65536", "[::1]:81"} {
			_, ok := errors.AsType[*net.AddrError](netErr(xnet.Dial(p, "tcp4", bad)))
			Equal(t, ok, true)
		}
		return nil
	}, sim.WithSeeds(2))
}

func TestNetEndsOfAStream(t *testing.T) {
	netTest(t, func(p *proc.Proc, ln *xnet.Listener) {
		a, b := netPair(t, p, ln)
		OK(t, a.SendFrameOwned(p, xtc.Clone([]byte("last"))))
		OK(t, a.CloseWrite(p))
		netExpect(t, p, b, "last")
		Is(t, netErr(b.RecvFrame(p)), io.EOF)
		OK(t, b.SendFrame(p, []byte("still open")))
		netExpect(t, p, a, "still open")
		OK(t, a.Close())
		_ = b.SendFrame(p, nil) // TCP learns of the close from this
		OK(t, p.Sleep(time.Second))
		Is(t, b.SendFrame(p, nil), syscall.EPIPE)

		a, b = netPair(t, p, ln)
		OK(t, a.SendFrame(p, []byte("never read")))
		OK(t, p.Sleep(time.Second))
		OK(t, b.Close())
		Is(t, netErr(a.RecvFrame(p)), syscall.ECONNRESET)

		a, err := xnet.Dial(p, ln.Addr().Network(), ln.Addr().String())
		OK(t, err)
		OK(t, ln.Close())
		Is(t, netErr(a.RecvFrame(p)), syscall.ECONNRESET)
		Is(t, netErr(ln.Accept(p)), xtc.ErrClosed)
	}, sim.WithNetLatency(time.Millisecond), sim.WithNetShortIO(0.5))
}

func TestNetDeadlinesAndBackPressure(t *testing.T) {
	netTest(t, func(p *proc.Proc, ln *xnet.Listener) {
		a, b := netPair(t, p, ln)
		start := time.Now()
		OK(t, a.SetDeadline(start.Add(time.Second)))
		n, err := a.Write(make([]byte, 1<<20))
		Is(t, err, os.ErrDeadlineExceeded)
		Equal(t, n, 64<<10)
		Is(t, netErr(a.RecvFrame(p)), os.ErrDeadlineExceeded)
		OK(t, netErr(io.ReadFull(b, make([]byte, n))))
		for _, parent := range []context.Context{p, context.Background()} {
			ctx, cancel := context.WithTimeout(parent, time.Second)
			Is(t, netErr(b.RecvFrame(ctx)), xtc.ErrTimeout)
			Is(t, netErr(ln.Accept(ctx)), xtc.ErrTimeout)
			cancel()
		}
		OK(t, b.SendFrameOwned(p, xtc.Alloc(1<<17)))
		Is(t, b.Close(), xtc.ErrTimeout)
		Equal(t, time.Since(start), 8*time.Second)
	})
}

func TestNetBacklog(t *testing.T) {
	netTest(t, func(p *proc.Proc, ln *xnet.Listener) {
		network := ln.Addr().Network()
		for range 4096 {
			OK(t, netErr(xnet.Dial(p, network, "db:5432")))
		}
		Is(t, netErr(xnet.Dial(p, network, "db:5432")), map[string]error{"tcp": syscall.ETIMEDOUT, "unix": syscall.EAGAIN}[network])
		OK(t, netErr(ln.Accept(p)))
		OK(t, netErr(xnet.Dial(p, network, "db:5432")))
	}, sim.WithSeed(1))
}

func TestNetPartitionHoldsAndLosesNothing(t *testing.T) {
	for _, c := range [][3]string{{"tcp", "db:1", "db:1"}, {"tcp", ":1", ":1"}, {"tcp", ":1", "localhost:1"}, {"unix", "/run/a", "/run/a"}} {
		sim.Test(t, func(p *proc.Proc) error {
			a, b := netPair(t, p, netListen(t, p, c[0], c[1]))
			x, y := netPair(t, p, netListen(t, p, "tcp", "db:2"))
			OK(t, a.SendFrame(p, []byte("before")))
			OK(t, p.Sleep(time.Second))
			sim.Partition(p, c[2])
			sim.Calm(p)
			netExpect(t, p, b, "before")
			OK(t, a.SendFrame(p, []byte("during")))
			OK(t, a.Close())
			OK(t, netErr(b.Pump(p.Self(), 1)))
			Is(t, netErr(xnet.Dial(p, c[0], c[2])), syscall.ETIMEDOUT)
			OK(t, x.SendFrame(p, []byte("elsewhere")))
			netExpect(t, p, y, "elsewhere")
			sim.ExpectSilence(t, p, time.Hour)
			sim.Heal(p, c[2])
			Equal(t, sim.Expect[*xnet.Conn](t, p, time.Second), b)
			Is(t, sim.Expect[xnet.Closed](t, p, time.Second).Err, io.EOF)
			return nil
		}, sim.WithSeeds(5), sim.WithNetLatency(time.Millisecond), sim.WithLeakCheck())
	}
}

func TestNetFaultsAreEventsAndEndWithCalm(t *testing.T) {
	for event, fault := range map[string]sim.Option{
		`a write to \S+ takes`:    sim.WithNetLatency(time.Second),
		`short write: \d of 4`:    sim.WithNetShortIO(1),
		`reset the connection`:    sim.WithNetResets(1),
		`partition \S+ for \d.*s`: sim.WithNetPartitions(1, time.Minute),
	} {
		_ = failure(t, sim.Check(t, func(p *proc.Proc) error {
			ln := netListen(t, p, "tcp", "")
			a, _ := netPair(t, p, ln)
			_ = a.SendFrame(p, nil)
			sim.Calm(p)
			start := time.Now()
			a, b := netPair(t, p, ln)
			OK(t, netErr(a.Write([]byte("whole"))))
			n, err := b.Read(make([]byte, 9))
			return fmt.Errorf("read %d in %v: %w", n, time.Since(start), errors.Join(err, io.EOF))
		}, fault), event, "read 5 in 0s: EOF")
	}
	for _, opt := range []sim.Option{sim.WithNetLatency(-1), sim.WithNetShortIO(2), sim.WithNetResets(-1), sim.WithNetPartitions(0, -1)} {
		Is(t, sim.Check(t, func(*proc.Proc) error { return nil }, opt), xtc.ErrInvalid)
	}
}

func TestNetDeadlockNamesThePeer(t *testing.T) {
	Is(t, failure(t, sim.Check(t, func(p *proc.Proc) error {
		a, _ := netPair(t, p, netListen(t, p, "tcp", "127.0.0.1:80"))
		return netErr(a.RecvFrame(p))
	}), `waits for bytes from 127.0.0.1:80`), sim.ErrDeadlock)
}

// A netLayer stands for TLS.
type netLayer struct{ net.Conn }

func (l netLayer) NetConn() net.Conn { return l.Conn }

func TestNetWrappedConnIsSimulatedToo(t *testing.T) {
	netTest(t, func(p *proc.Proc, ln *xnet.Listener) {
		a, b := netPair(t, p, ln)
		a, b = xnet.Wrap(netLayer{a}), xnet.Wrap(netLayer{b})
		OK(t, a.SendFrameOwned(p, xtc.Clone([]byte("layered"))))
		netExpect(t, p, b, "layered")
		stop, err := b.Pump(p.Self(), 1)
		OK(t, err)
		sim.Settle(p)
		stop()
		OK(t, a.Close())
		Is(t, netErr(b.RecvFrame(p)), io.EOF)
	}, sim.WithSeeds(50), sim.WithDelays(0.3, time.Millisecond))
}

// The planted bug takes one Read for one message.
func TestNetSearchFindsAFramingBug(t *testing.T) {
	const order = "pay 1000"
	app := func(read func(io.Reader, []byte) (int, error)) proc.Func {
		return func(p *proc.Proc) error {
			a, b := netPair(t, p, netListen(t, p, "tcp", ""))
			Start(t, p, proc.Func(func(*proc.Proc) error { return netErr(a.Write([]byte(order))) }))
			got := make([]byte, len(order))
			if n, err := read(b, got); err != nil || string(got) != order {
				return errors.Join(fmt.Errorf("understood %q", got[:n]), err)
			}
			return nil
		}
	}
	short := sim.WithNetShortIO(0.05)
	sim.Test(t, app(io.Reader.Read))
	sim.Test(t, app(io.ReadFull), short)
	found := failure(t, sim.Check(t, app(io.Reader.Read), short), `understood "p`, `short (read|write)`)
	for range 10 {
		Equal(t, failure(t, sim.Check(t, app(io.Reader.Read), short, sim.WithSeed(found.Seed))).Error(), found.Error())
	}
}
