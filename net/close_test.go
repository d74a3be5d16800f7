package xnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

// farewells are the ways for a connection's process to send a last frame and end.
var farewells = map[string]func(p *proc.Proc, c *Conn, last []byte) error{
	"queued": func(p *proc.Proc, c *Conn, last []byte) error { return c.SendFrameOwned(p, xtc.Clone(last)) },
	"sent":   func(p *proc.Proc, c *Conn, last []byte) error { return c.SendFrame(p, last) },
	"closed": func(p *proc.Proc, c *Conn, last []byte) error {
		defer c.Close() // a second Close must not cut the first short
		return errors.Join(c.SendFrameOwned(p, xtc.Clone(last)), c.Close())
	},
	"half-closed": func(p *proc.Proc, c *Conn, last []byte) error {
		return errors.Join(c.SendFrame(p, last), c.CloseWrite(p))
	},
}

func TestLastFramesReachAClientThatIsStillSending(t *testing.T) {
	last := noise(1 << 20)
	for way, opts := range map[string][]Option{"copied": nil, "lent": {WithZeroCopy(0), lendOnLoopback}} {
		for name, farewell := range farewells {
			t.Run(way+"/"+name, func(t *testing.T) {
				ln, done := listen(t, "tcp", opts...), make(chan error, 1)
				start(t, Server{Listener: ln, Conn: func(c *Conn) proc.Spec {
					return proc.Func(func(p *proc.Proc) error {
						p.AtExit(func(err error) { done <- err })
						return errors.Join(c.nc.(*net.TCPConn).SetWriteBuffer(len(last)), recvErr(p, c), farewell(p, c, last))
					})
				}}, newLoop(t))
				c := dial(t, ln)
				check(t, c.SendFrame(t.Context(), nil))
				got, err := sip(c, len(wire(last)), 64<<10, func() {
					_ = c.SendFrame(t.Context(), nil) // a heartbeat that nobody reads
					time.Sleep(time.Millisecond)
				})
				check(t, errors.Join(err, <-done))
				lt.Equal(t, bytes.Equal(got, wire(last)), true)
				wantErr(t, recvErr(t.Context(), c), io.EOF)
			})
		}
	}
}

// Such a client would give up at a failed write, and never read the answer.
func TestRefusalReachesAClientThatWritesFirst(t *testing.T) {
	eachHalfCloser(t, func(t *testing.T, a, b *Conn) {
		sent := async(func() error { return a.SendFrame(t.Context(), make([]byte, overflow)) })
		eventually(t, "the upload", func() bool { in, _, known := b.backlog(); return in > 0 || !known })
		check(t, errors.Join(b.SendFrame(t.Context(), []byte("no")), b.Close(), <-sent))
		wantFrame(t, a, []byte("no"))
		wantErr(t, recvErr(t.Context(), a), io.EOF)
		check(t, a.Close())
		b.awaitLinger()
	})
}

func TestLingeringEndsReadsAndPumps(t *testing.T) {
	for _, pumps := range []bool{false, true} {
		eachHalfCloser(t, func(t *testing.T, a, b *Conn) {
			in, read := newInbox(t), (<-chan error)(nil)
			if pumps {
				pumpTo(t, b, in, 1)
			} else {
				read = async(func() error { return recvErr(t.Context(), b) })
			}
			eventually(t, "the reader", b.is(func() bool { return b.reading }))
			check(t, b.SendFrameOwned(t.Context(), xtc.Alloc(100_000)))
			check(t, b.Flush(t.Context()))
			check(t, b.Close())
			if pumps {
				in.wantClosed(t, b, xtc.ErrClosed)
			} else {
				wantErr(t, <-read, xtc.ErrClosed)
			}
			wantFrame(t, a, make([]byte, 100_000))
			b.awaitLinger() // though a stays open
		})
	}
}

func TestSimLastFramesReachASlowClient(t *testing.T) {
	last := noise(300_000)
	for name, farewell := range farewells {
		t.Run(name, func(t *testing.T) {
			withSimServer(t, Server{Conn: func(c *Conn) proc.Spec {
				return proc.Func(func(p *proc.Proc) error { return farewell(p, c, last) })
			}}, nil, func(s *simServer) {
				c := s.dial()
				got, err := sip(c, len(wire(last)), 10_000, func() {
					_ = c.SendFrame(s.p, nil)
					s.sleep(time.Second)
				})
				check(t, err)
				lt.Equal(t, bytes.Equal(got, wire(last)), true)
			}, sim.WithNetLatency(time.Second), sim.WithSeeds(10))
		})
	}
}

func TestSimClosingFreesTheSlot(t *testing.T) {
	for name, test := range map[string]struct {
		last   int
		chatty bool
		within time.Duration
	}{
		"a client that never closes":  {10, false, time.Millisecond},
		"a client that never stops":   {10, true, maxDiscard + time.Second},
		"a client that takes nothing": {1 << 20, false, defaultStall + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			var served int
			withSimServer(t, Server{MaxConns: 1, Conn: func(c *Conn) proc.Spec {
				served++
				return proc.Func(func(p *proc.Proc) error {
					return errors.Join(p.Sleep(time.Microsecond), c.SendFrameOwned(p, xtc.Alloc(test.last)))
				})
			}}, nil, func(s *simServer) {
				served = 0
				first := s.dial()
				s.dial()
				for end := time.Now().Add(test.within); time.Now().Before(end); s.sleep(test.within / 100) {
					if test.chatty {
						_ = first.SendFrame(s.p, nil)
					}
				}
				lt.Equal(t, served, 2)
			})
		})
	}
}

func TestDroppedFramesEndInAReset(t *testing.T) {
	testenv.NeedResets(t)
	a, b := pair(t, "tcp", WithCloseTimeout(time.Millisecond))
	check(t, a.WriteOwned(t.Context(), xtc.Alloc(overflow)))
	wantErr(t, a.Close(), xtc.ErrTimeout)
	if _, err := io.Copy(io.Discard, b); err == nil {
		t.Error("the cut stream ended cleanly")
	}
}

func reset(c *Conn) { c.dropPeer(errClosed, true) }

func TestResetThatAWriteSawIsNotEOF(t *testing.T) {
	testenv.NeedResets(t)
	a, b := pair(t, "tcp")
	reset(a)
	eventually(t, "a send to fail", func() bool { return b.SendFrame(t.Context(), nil) != nil })
	if err := recvErr(t.Context(), b); errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
}

func TestRelayPassesAResetOn(t *testing.T) {
	testenv.NeedResets(t)
	part := noise(10)
	for name, opts := range map[string][]Option{"plain": nil, "zero copy": {WithZeroCopy(0)}} {
		for _, uploading := range []bool{false, true} { // a write may be the one to see the reset
			t.Run(name, func(t *testing.T) {
				client, a := pair(t, "tcp", opts...)
				b, origin := pair(t, "tcp")
				r := startRelay(t.Context(), a, b)
				put(t, origin, part)
				wantStream(t, client, part)
				sent := async(func() (err error) {
					if uploading {
						_, err = client.Write(make([]byte, 4*overflow))
					}
					return err
				})
				if uploading {
					eventually(t, "the upload", b.is(func() bool { return b.out != nil }))
				}
				reset(origin)
				_, readErr := io.ReadAll(client)
				// The client too may hear of it in either call.
				if writeErr := <-sent; readErr == nil && writeErr == nil || <-r.done == nil {
					t.Error("the cut stream ended cleanly")
				}
			})
		}
	}
}

func TestARelayThatThisSideCutsEndsWithAReset(t *testing.T) {
	testenv.NeedResets(t)
	for name, cut := range map[string]func(a *Conn){
		"a limit":           func(a *Conn) { a.dropPeer(errClosed, false) }, // as the watchdog does
		"Close":             func(a *Conn) { _ = a.Close() },
		"the program's end": func(a *Conn) { _ = a.nc.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			client, a := pair(t, "tcp")
			b, origin := pair(t, "tcp")
			r := startRelay(t.Context(), a, b)
			put(t, origin, []byte("half"))
			wantStream(t, client, []byte("half"))
			cut(a)
			for _, peer := range []*Conn{client, origin} {
				if _, err := io.ReadAll(peer); err == nil {
					t.Error("the cut stream ended cleanly")
				}
			}
			<-r.done
		})
	}
}

// The relay's reader finds a clean end while the write that saw the reset has yet to return.
func TestRelayWaitsForAFailingWrite(t *testing.T) {
	client, a := pair(t, "tcp")
	b, origin := pair(t, "tcp")
	q, err := b.takeTurn(t.Context(), false)
	check(t, err)
	reset(origin)
	eventually(t, "a write to fail", func() bool { _, err = b.nc.Write([]byte{0}); return err != nil })
	if !errors.Is(err, syscall.ECONNRESET) {
		t.Skip("this system does not give the reset to the write:", err)
	}
	r := startRelay(t.Context(), a, b)
	time.Sleep(10 * time.Millisecond) // for the reader to get there
	_ = b.orClosed(err)
	b.drain(q, false)
	wantErr(t, recvErr(t.Context(), client), syscall.ECONNRESET)
	wantErr(t, <-r.done, syscall.ECONNRESET)
}

func TestSimRelayNeverEndsACutStreamCleanly(t *testing.T) {
	part := noise(100_000)
	for _, how := range []string{"reset", "reset during an upload", "context"} {
		t.Run(how, func(t *testing.T) {
			sim.Test(t, func(p *proc.Proc) error {
				client, a, err1 := simPair(p)
				b, origin, err2 := simPair(p)
				check(t, errors.Join(err1, err2))
				defer client.Close()
				defer origin.Close()
				lt.Start(t, p, proc.Func(func(p *proc.Proc) error {
					ctx, cancel := context.WithTimeout(p, time.Minute)
					defer cancel()
					_, _, _ = Relay(ctx, a, b) // the client's view is what counts
					return nil
				}))
				lt.Start(t, p, proc.Func(func(p *proc.Proc) error {
					put(t, origin, part)
					if check(t, p.Sleep(time.Second)); how != "context" {
						reset(origin)
					}
					return nil
				}))
				if how == "reset during an upload" {
					put(t, client, part) // more than the origin takes, so the relay's write is waiting
				}
				got, err := io.ReadAll(client)
				wantErr(t, err, syscall.ECONNRESET)
				lt.Equal(t, bytes.Equal(got, part), true)
				return nil
			}, sim.WithSeeds(20), sim.WithLeakCheck(), sim.WithNetLatency(10*time.Millisecond))
		})
	}
}
