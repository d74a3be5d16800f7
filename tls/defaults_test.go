package xtls

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func clientOf(ca *testcert.CA) *tls.Config {
	cfg := ca.Client()
	cfg.ServerName = "localhost"
	return cfg
}

// withSimEcho runs f with a way to connect to an echo server, and the errors that have ended its connections.
func withSimEcho(t *testing.T, maxConns int, f func(p *proc.Proc, dial func() (*tls.Conn, *spy), ended *[]error)) {
	sim.Test(t, func(p *proc.Proc) error {
		ca := testcert.New(t)
		ln, err := Listen(p, "tcp", "", ca.Server())
		ok(t, err)
		defer ln.Close()
		var ended []error
		looptest.Start(t, p, xnet.Server{Listener: ln, MaxConns: maxConns, Conn: func(c *xnet.Conn) proc.Spec {
			return proc.Func(func(p *proc.Proc) (err error) {
				for err == nil {
					var b xtc.Buf
					if b, err = c.RecvFrame(p); err == nil {
						err = c.SendFrame(p, b.Bytes())
					}
					b.Release()
				}
				ended = append(ended, err)
				return nil
			})
		}})
		f(p, func() (*tls.Conn, *spy) {
			plain, err := xnet.Dial(p, "tcp", ln.Addr().String())
			ok(t, err)
			p.AtExit(func(error) { plain.Close() })
			under := &spy{Conn: plain}
			c := tls.Client(under, clientOf(ca))
			ok(t, c.Handshake())
			return c, under
		}, &ended)
		return nil
	}, sim.WithSeeds(2), sim.WithLeakCheck())
}

const hello = "\x00\x00\x00\x02hi"

func TestSimLimitsSeeInsideARecord(t *testing.T) {
	withSimEcho(t, 0, func(p *proc.Proc, dial func() (*tls.Conn, *spy), ended *[]error) {
		c, under := dial()
		l := link{peer: c, spy: under}
		for piece := range slices.Chunk(l.hold(t, hello), 3) {
			ok(t, p.Sleep(59*time.Second))
			l.inject(t, piece)
		}
		expect(t, c, []byte(hello))
		ok(t, p.Sleep(time.Hour)) // between records it is merely quiet
		l.inject(t, l.hold(t, hello)[:7])
		ok(t, p.Sleep(59*time.Second))
		looptest.Equal(t, len(*ended), 0)
		ok(t, p.Sleep(2*time.Second))
		is(t, errors.Join(*ended...), xtc.ErrTimeout)
	})
}

func TestSimPeerThatStopsReadingIsReset(t *testing.T) {
	withSimEcho(t, 0, func(p *proc.Proc, dial func() (*tls.Conn, *spy), ended *[]error) {
		c, _ := dial()
		_, err := c.Write(append([]byte{0, 4, 0, 0}, make([]byte, 4<<16)...))
		ok(t, err)
		ok(t, p.Sleep(61*time.Second))
		is(t, errors.Join(*ended...), xtc.ErrTimeout)
		if _, err := io.Copy(io.Discard, c); err == nil {
			t.Error("the cut stream ended cleanly")
		}
	})
}

func TestSimHandshakeAloneKeepsNoSlot(t *testing.T) {
	withSimEcho(t, 1, func(p *proc.Proc, dial func() (*tls.Conn, *spy), ended *[]error) {
		dial()
		ok(t, p.Sleep(time.Millisecond)) // so that it is the first to be accepted
		c, _ := dial()
		_, err := c.Write([]byte(hello))
		ok(t, err)
		expect(t, c, []byte(hello))
		looptest.Equal(t, len(*ended), 1)
	})
}

func TestServerSideHasDefaultLimits(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		ca := testcert.New(t)
		near, far := net.Pipe()
		defer far.Close()
		done := async(tls.Client(far, clientOf(ca)).Handshake)
		c, err := Server(p, near, ca.Server())
		ok(t, errors.Join(err, <-done))
		begin := time.Now()
		is(t, c.SendFrame(p, nil), xtc.ErrTimeout)
		looptest.Equal(t, time.Since(begin), time.Minute)
	})
}

// bothPaths runs f with the records in user space and, where that can be had, in the kernel.
func bothPaths(t *testing.T, f func(t *testing.T, l link)) {
	for name, opts := range map[string][]Option{"user": nil, "kernel": {WithKernel()}} {
		t.Run(name, func(t *testing.T) {
			ca := testcert.New(t)
			f(t, asServer.link(t, clientOf(ca), ca.Server(), opts...))
		})
	}
}

func TestLastBytesReachAPeerThatIsStillSending(t *testing.T) {
	bothPaths(t, func(t *testing.T, l link) {
		last := noise(1 << 20)
		closed := async(func() error { return errors.Join(l.WriteOwned(t.Context(), xtc.Clone(last)), l.Close()) })
		for piece := range slices.Chunk(last, 64<<10) {
			_, _ = l.peer.Write([]byte("unread"))
			time.Sleep(time.Millisecond)
			expect(t, l.peer, piece)
		}
		looptest.Equal(t, readErr(l.peer), io.EOF)
		ok(t, <-closed)
	})
}

func TestRelayEndsACutStreamWithoutCloseNotify(t *testing.T) {
	testenv.NeedResets(t)
	bothPaths(t, func(t *testing.T, l link) {
		near, origin := sockets(t)
		done := async(func() error { _, _, err := xnet.Relay(t.Context(), l.Conn, xnet.Wrap(near)); return err })
		pass(t, origin, l.peer, []byte("half of the ans"))
		ok(t, errors.Join(origin.(*net.TCPConn).SetLinger(0), origin.Close()))
		if err := readErr(l.peer); err == io.EOF || <-done == nil {
			t.Error("the cut stream ended cleanly")
		}
	})
}

func TestARelayThatThisSideCutsSendsNoCloseNotify(t *testing.T) {
	bothPaths(t, func(t *testing.T, l link) {
		near, origin := sockets(t)
		done := async(func() error { _, _, err := xnet.Relay(t.Context(), l.Conn, xnet.Wrap(near)); return err })
		pass(t, origin, l.peer, []byte("half of the ans"))
		_ = l.Close() // the peer's view is what counts
		if err := readErr(l.peer); <-done == nil || err == io.EOF {
			t.Error("the cut stream ended cleanly")
		}
	})
}

func TestPositionFollowsRecordsHoweverTheyAreCut(t *testing.T) {
	var stream []byte
	ends := map[int]bool{}
	for _, n := range []int{0, 1, 300, 0, 5} {
		stream = append(append(stream, 23, 3, 3, byte(n>>8), byte(n)), bytes.Repeat([]byte{0xff}, n)...)
		ends[len(stream)] = true
	}
	for size := 1; size <= len(stream); size++ {
		var pos position
		at := 0
		for piece := range slices.Chunk(stream, size) {
			pos.advance(piece)
			at += len(piece)
			looptest.Equal(t, pos.unfinished(), !ends[at])
		}
	}
}
