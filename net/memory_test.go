package xnet

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func TestPumpWindowIsBoundedByBytes(t *testing.T) {
	const size, fit, frames = 100_000, 3, 8
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in := newInbox(t)
		pumpTo(t, b, in, 1000)
		sent := async(func() error { _, err := a.Write(bytes.Repeat(wire(noise(size)), frames)); return err })
		awaitWaiting(t, b, fit)
		time.Sleep(5 * time.Millisecond) // for a pump that wrongly goes on
		check(t, in.pid.SendValue("mark"))
		for i := range frames {
			if i == fit && in.next().Value != "mark" {
				t.Fatalf("more than %d frames were delivered", fit)
			}
			in.wantFrame(t, b, noise(size))
		}
		check(t, <-sent)
	}, WithPumpBytes(fit*size-1))
	_, err := Listen(t.Context(), "tcp", "", WithPumpBytes(0))
	wantErr(t, err, xtc.ErrInvalid)
}

func TestSimPumpWindowCountsWholeBlocks(t *testing.T) {
	for name, pump := range map[string]func(*Conn, proc.PID, int) (func(), error){"frames": (*Conn).Pump, "raw": (*Conn).PumpRaw} {
		t.Run(name, func(t *testing.T) {
			sim.Test(t, func(p *proc.Proc) error {
				a, b, err := simPair(p, WithPumpBytes(4*blockSize))
				check(t, err)
				defer a.Close()
				defer b.Close()
				_, err = pump(b, p.Self(), 1000)
				check(t, err)
				check(t, every(p, 20, time.Second, func() error { return a.SendFrame(p, noise(tinyFrame+1)) }))
				lt.Equal(t, b.pump.waiting.Load(), 4)
				return nil
			}, sim.WithSeeds(1))
		})
	}
}

func TestSimDatagramWindowIsBoundedByBytes(t *testing.T) {
	const size, fit = 60_000, defaultPumpBytes / anyDatagram
	sim.Test(t, func(p *proc.Proc) error {
		c, err := ListenPacket(p, "udp", "")
		check(t, err)
		defer c.Close()
		_, err = c.Pump(p.Self(), 1000)
		check(t, err)
		check(t, every(p, fit+10, time.Second, func() error { return c.SendTo(p, make([]byte, size), c.Addr()) }))
		lt.Equal(t, c.pump.waiting.Load(), fit)
		for range fit + 10 {
			sim.ExpectMsg(t, p, time.Second).Release()
		}
		return nil
	}, sim.WithSeeds(1), sim.WithLeakCheck())
}

func TestStuckQueueKeepsNoReadBlocks(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		const frames, size = 1000, tinyFrame + 1
		sent := async(func() error { return a.SendFrame(t.Context(), make([]byte, overflow)) })
		eventually(t, "the write to wait", a.is(func() bool { return a.out != nil && a.out.blocked.Load() }))
		before := lt.Heap()
		for range frames {
			block := xtc.Alloc(blockSize)
			copy(block.Bytes(), noise(size))
			check(t, a.SendFrameOwned(t.Context(), block.Slice(0, size)))
		}
		if held := lt.Heap() - before; held > frames*blockSize/4 {
			t.Errorf("%d queued bytes keep %d alive", frames*size, held)
		}
		check(t, recvErr(t.Context(), b))
		for range frames {
			wantFrame(t, b, noise(size))
		}
		check(t, <-sent)
	})
}

// watched notes each connection that a server is given.
type watched struct{ conns []*Conn }

func (w *watched) serve(next func(*Conn) proc.Spec) func(*Conn) proc.Spec {
	return func(c *Conn) proc.Spec { w.conns = append(w.conns, c); return next(c) }
}

// unfinished returns the memory of the frames that are arriving.
func (w *watched) unfinished() (n int) {
	for _, c := range w.conns {
		n += c.dec.buf.Len()
	}
	return n
}

func TestSimEarlierFramesEarnLittleMemory(t *testing.T) {
	const clients, size = 24, defaultMaxFrame / similarRatio
	var w watched
	withSimServer(t, Server{Conn: w.serve(pumped(echo))}, nil, func(s *simServer) {
		for range clients {
			c := s.dial()
			s.wantEcho(c, make([]byte, size))
			put(t, c, binary.BigEndian.AppendUint32(nil, defaultMaxFrame))
		}
		s.sleep(time.Second)
		if n := w.unfinished(); n > maxAdvance+clients*blockSize {
			t.Errorf("%d prefixes hold %d bytes", clients, n)
		}
	}, sim.WithSeeds(1))
}

func receiveAndEcho(c *Conn) proc.Spec {
	return proc.Func(func(p *proc.Proc) error {
		for {
			b, err := c.RecvFrame(p)
			if err != nil || c.SendFrameOwned(p, b) != nil {
				b.Release()
				return nil
			}
		}
	})
}

func TestSimFrameBudgetServesEveryone(t *testing.T) {
	const clients, size, budget = 12, 600_000, 1 << 20
	for name, conn := range map[string]func(*Conn) proc.Spec{"pumped": pumped(echo), "received": receiveAndEcho} {
		t.Run(name, func(t *testing.T) {
			var w watched
			withSimServer(t, Server{FrameBudget: budget, Conn: w.serve(conn)}, nil, func(s *simServer) {
				w.conns = nil
				left, most := clients, 0
				for i := range clients {
					c := s.dial()
					lt.Start(t, s.p, proc.Func(func(p *proc.Proc) error {
						defer func() { left-- }()
						(&simServer{t: t, p: p}).wantEcho(c, noise(size-i*40_000))
						return nil
					}))
				}
				for ; left > 0; s.sleep(100 * time.Millisecond) {
					most = max(most, w.unfinished())
				}
				if most > budget+size+clients*unbudgeted || most < budget/2 {
					t.Errorf("unfinished frames held %d bytes", most)
				}
				b := w.conns[0].cfg.budget
				lt.Equal(t, b.used+len(b.waiting), 0)
			}, sim.WithNetLatency(time.Second))
		})
	}
}

func TestSimStalledFramesGiveUpTheBudget(t *testing.T) {
	const size = 1 << 20
	hog := func(s *simServer) {
		for range 2 { // one fills the budget, and one goes over it
			put(t, s.dial(), wire(make([]byte, size))[:size])
		}
		s.sleep(30 * time.Second)
		lt.Equal(t, len(s.ended), 0) // nobody needs the memory yet
	}
	withSimServer(t, Server{FrameBudget: size}, nil, func(s *simServer) {
		hog(s)
		begin, c := time.Now(), s.dial()
		s.wantEcho(c, noise(unbudgeted))
		lt.Equal(t, time.Since(begin), 0)
		s.wantEcho(c, noise(size))
		lt.Equal(t, time.Since(begin), (1+maxStalls)*checkEvery)
		wantErr(t, s.ended[0], xtc.ErrLimit, xtc.ErrClosed)
	})
	withSimServer(t, Server{FrameBudget: size}, []Option{WithReadTimeout(xtc.Forever)}, func(s *simServer) {
		hog(s)
		ctx, cancel := context.WithTimeout(s.p, time.Minute)
		defer cancel()
		wantErr(t, s.dial().SendFrame(ctx, noise(size)), context.DeadlineExceeded)
		lt.Equal(t, len(s.ended), 0)
	})
}

func TestFrameWaitsForTheBudget(t *testing.T) {
	want := noise(4 * unbudgeted)
	eachKind(t, func(t *testing.T, a, b *Conn) {
		shared, other := &budget{limit: 1}, &claim{c: a, size: 2 * unbudgeted}
		b.cfg.budget, a.cfg.limits[readLimit] = shared, xtc.Forever
		shared.take(other, other.size, false)
		sent := async(func() error { return a.SendFrame(t.Context(), want) })
		waits := func() bool {
			shared.mu.Lock()
			defer shared.mu.Unlock()
			return len(shared.waiting) == 1
		}
		got := async(func() error { return recvErr(t.Context(), b) })
		eventually(t, "the frame to wait", waits)
		check(t, b.SetReadDeadline(time.Now().Add(time.Millisecond)))
		wantErr(t, <-got, os.ErrDeadlineExceeded)
		check(t, b.SetReadDeadline(time.Time{}))
		wantErr(t, recvErr(soon(t), b), context.DeadlineExceeded)

		in := newInbox(t)
		pumpTo(t, b, in, 1)
		time.Sleep(5 * time.Millisecond) // for the pump to find that it must wait too
		lt.Equal(t, b.Received() < 2*unbudgeted, true)
		shared.release(other)
		in.wantFrame(t, b, want)
		check(t, <-sent)
		lt.Equal(t, shared.used, 0)
	})
}

func TestReceivedBufsShowNothingElse(t *testing.T) {
	sizes := []int{0, 1, tinyFrame, tinyFrame + 1, 1000, 1001, largeFrame, blockSize, 40_000, 70_000, 300_000, 5}
	var stream []byte
	for _, n := range sizes {
		stream = append(stream, wire(noise(n))...)
	}
	takers := map[string]func(t *testing.T, c *Conn) func() xtc.Buf{
		"RecvFrame": func(t *testing.T, c *Conn) func() xtc.Buf {
			return func() xtc.Buf {
				b, err := c.RecvFrame(t.Context())
				check(t, err)
				n := b.Len()
				return b.Slice(0, 0).Slice(0, n) // its own bytes stay within reach
			}
		},
		"Pump": func(t *testing.T, c *Conn) func() xtc.Buf {
			in := newInbox(t)
			pumpTo(t, c, in, 2)
			return func() xtc.Buf { return in.next().Buf }
		},
	}
	for name, taker := range takers {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, a, b *Conn) {
				lt.SoilPool()
				sent, next := async(func() error { _, err := a.Write(stream); return err }), taker(t, b)
				for _, n := range sizes {
					lt.Only(t, next(), noise(n))
				}
				check(t, <-sent)
			})
		})
	}
	t.Run("PumpRaw", func(t *testing.T) {
		eachKind(t, func(t *testing.T, a, b *Conn) {
			lt.SoilPool()
			in := newInbox(t)
			_, err := b.PumpRaw(in.pid, 2)
			check(t, err)
			for _, n := range sizes {
				sent := async(func() error { _, err := a.Write(noise(n)); return err })
				for rest := noise(n); len(rest) > 0; {
					got := in.next().Buf
					n := got.Len()
					lt.Only(t, got, rest[:n])
					rest = rest[n:]
				}
				check(t, <-sent)
			}
		})
	})
}

func TestDatagramsShowNothingElse(t *testing.T) {
	eachPacketPath(t, func(t *testing.T, a, b *PacketConn) {
		lt.SoilPool()
		// Neither a truncated datagram's tail nor an earlier one reaches the caller's slice.
		room := make([]byte, 200)
		check(t, a.SendTo(t.Context(), noise(150), b.Addr()))
		_, _, err := b.RecvFrom(t.Context(), room[:100])
		wantErr(t, err, xtc.ErrTooLarge)
		lt.Only(t, xtc.Adopt(room[:100]), noise(150)[:100])
		clear(room)
		check(t, a.SendTo(t.Context(), noise(10), b.Addr()))
		n, _, err := b.RecvFrom(t.Context(), room)
		check(t, err)
		lt.Only(t, xtc.Adopt(room[:n]), noise(10))

		in := newInbox(t)
		_, err = b.Pump(in.pid, 1)
		check(t, err)
		for _, n := range []int{5000, 0, 300, 40_000, 33_000, 1} {
			if a.SendTo(t.Context(), noise(n), b.Addr()) == nil { // some systems have lower limits
				lt.Only(t, in.next().Buf, noise(n))
			}
		}
	})
}
