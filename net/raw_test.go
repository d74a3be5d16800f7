package xnet

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func rawEcho(c *Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		_, err := c.PumpRaw(p.Self(), 4)
		return proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if m.Value != c {
				return proc.ErrDone
			}
			return c.WriteOwned(p, m.Buf)
		}), err
	})
}

func (in inbox) wantBytes(tb testing.TB, c *Conn, want []byte) {
	tb.Helper()
	for len(want) > 0 {
		m := in.next()
		n := m.Len()
		if m.Value != c || n == 0 || n > bulkBlock || !bytes.HasPrefix(want, m.Bytes()) {
			tb.Fatalf("got %v with %d bytes %.20q, want %.20q", m.Value, n, m.Bytes(), want)
		}
		want = want[n:]
		m.Release()
	}
}

func wantStream(tb testing.TB, c *Conn, want []byte) {
	tb.Helper()
	got := make([]byte, len(want))
	check(tb, c.SetReadDeadline(time.Now().Add(looptest.Patience)))
	if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
		tb.Fatalf("the stream differs: %v", err)
	}
}

func TestPumpRawStartsWithWhatWasReadAhead(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		rest := noise(300_000)
		put(t, a, append(wire([]byte("first")), rest[:1000]...))
		wantFrame(t, b, []byte("first"))
		in := newInbox(t)
		_, err := b.PumpRaw(in.pid, 2)
		check(t, err)
		sent := async(func() error {
			_, _ = a.Write(rest[1000:]) // a failure shows in the bytes
			return a.CloseWrite(t.Context())
		})
		in.wantBytes(t, b, rest)
		if _, half := a.nc.(halfCloser); !half {
			<-sent // a wrapped stream has no half-close
			a.Close()
		} else {
			check(t, <-sent)
		}
		in.wantClosed(t, b, io.EOF)
	}, WithMaxFrame(8))
}

func TestPumpRawRefusesInsideAFrame(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		payload := noise(2 * largeFrame)
		stream := wire(payload)
		put(t, a, stream[:100])
		eventually(t, "the prefix", func() bool {
			wantErr(t, recvErr(soon(t), b), context.DeadlineExceeded)
			return b.dec.size > 0
		})
		_, err := b.PumpRaw(newInbox(t).pid, 1)
		wantErr(t, err, xtc.ErrInvalid)
		put(t, a, stream[100:])
		wantFrame(t, b, payload)
	})
}

// A draining process takes no more mail, so its pump has to put back what it read.
func TestPumpRawLeavesTheUndeliveredToTheNextReader(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in := newInbox(t, proc.WithDrain(true))
		_, err := b.PumpRaw(in.pid, 1)
		check(t, err)
		check(t, in.pid.SendValue("keeps it draining"))
		in.pid.Stop(nil)
		defer in.pid.Kill()
		put(t, a, wire([]byte("one"), noise(1000)))
		eventually(t, "the pump's end", func() bool { return !b.pumped() })
		wantFrame(t, b, []byte("one"))
		wantFrame(t, b, noise(1000))
	})
}

func TestWriteOwnedKeepsItsPlaceAmongFrames(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		rng := rand.New(rand.NewPCG(1, 2))
		var want []byte
		var items []item
		for range 300 {
			p, raw := noise([]int{0, 1, 100, 256, 257, 5000, 70_000}[rng.IntN(7)]), rng.IntN(3) > 0
			items = append(items, item{frame: xtc.Clone(p), raw: raw})
			if !raw {
				p = wire(p)
			}
			want = append(want, p...)
		}
		sent := async(func() (err error) {
			for i := 0; i < len(items) && err == nil; i++ {
				if it := items[i]; it.raw {
					err = a.WriteOwned(t.Context(), it.frame)
				} else {
					err = a.SendFrameOwned(t.Context(), it.frame)
				}
			}
			return err
		})
		wantStream(t, b, want)
		check(t, <-sent)
	})
}

func TestWriteOwnedWaitsAtTheQueuesLimit(t *testing.T) {
	const limit = 4 * blockSize
	for name, c := range map[string]struct{ capacity, fit int }{"capacity": {blockSize, 4}, "count": {1, limit / 256}} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, "tcp", WithSendQueue(limit), WithMaxFrame(1))
			q, err := a.takeTurn(t.Context(), false) // so that nothing leaves
			check(t, err)
			one := func() xtc.Buf { return xtc.Adopt(append(make([]byte, 0, c.capacity), 'x')) }
			for range c.fit {
				check(t, a.WriteOwned(t.Context(), one()))
			}
			last := one().Append('y')
			err = a.WriteOwned(soon(t), last)
			wantErr(t, err, context.DeadlineExceeded)
			if err != nil {
				a.drain(q, false)
				check(t, a.WriteOwned(t.Context(), last))
			}
			wantStream(t, b, append(bytes.Repeat([]byte("x"), c.fit), "xy"...))
			check(t, a.Close())
			wantErr(t, a.WriteOwned(t.Context(), xtc.Buf{}), xtc.ErrClosed)
		})
	}
	_, err := Listen(t.Context(), "tcp", "", WithSendQueue(0))
	wantErr(t, err, xtc.ErrInvalid)
}

func TestRawEchoWithZeroCopy(t *testing.T) {
	ln := listen(t, "tcp", WithZeroCopy(1000), lendOnLoopback)
	start(t, Server{Listener: ln, Conn: rawEcho}, newLoop(t))
	c, data := dial(t, ln), noise(2<<20)
	check(t, c.WriteOwned(t.Context(), xtc.Clone(data)))
	wantStream(t, c, data)
}

func TestRawEchoInSimulation(t *testing.T) {
	data := noise(150_000)
	sim.Test(t, func(p *proc.Proc) error {
		ln, err := Listen(p, "tcp", "")
		check(t, err)
		defer ln.Close()
		looptest.Start(t, p, Server{Listener: ln, Conn: rawEcho})
		c, err := Dial(p, "tcp", ln.Addr().String())
		check(t, err)
		defer c.Close()
		_, err = c.PumpRaw(p.Self(), 2)
		check(t, err)
		for rest := data; len(rest) > 0; {
			n := min(len(rest), 1<<sim.Rand(p).IntN(17))
			check(t, c.WriteOwned(p, xtc.Clone(rest[:n])))
			rest = rest[n:]
		}
		var got []byte
		for len(got) < len(data) {
			m := sim.ExpectMsg(t, p, time.Minute)
			got = append(got, m.Bytes()...)
			m.Release()
		}
		if !bytes.Equal(got, data) {
			t.Error("the echo differs")
		}
		return nil
	}, sim.WithSeeds(20), sim.WithLeakCheck(), sim.WithNetLatency(time.Millisecond), sim.WithNetShortIO(0.3))
}
