package node_test

import (
	"context"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestSendsOfEachKind(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		s := w.start(t, server(nil))
		for _, n := range []int{0, 1, 256, 257, 64 << 10, 300 << 10} {
			owned, waited := filled(n), filled(n)
			lt.OK(t, p.Send(s, pattern(n)))
			lt.OK(t, p.SendOwned(s, owned))
			lt.OK(t, proc.SendWait(p, s, proc.Msg{Buf: waited, Value: n}))
			consumed(t, owned)
			consumed(t, waited)
			for _, value := range []any{nil, nil, n} {
				m := next(t, p)
				lt.Equal(t, m.From, s)
				lt.Equal(t, m.Value, value)
				intact(t, m.Buf, n)
			}
		}
		for _, v := range []any{
			true, "not UTF-8: \xff", []byte{1}, []string{"a", ""}, int8(-8), uint64(1<<64 - 1), float32(1.5), 0.1, struct{}{},
			time.Date(2020, 1, 2, 3, 4, 5, 6, time.UTC), time.Hour, p.Self(), proc.PID{}, parcel{Text: "x"}, &parcel{Text: "y"}, (*parcel)(nil),
		} {
			lt.OK(t, p.SendValue(s, v))
			if got := next(t, p).Value; !reflect.DeepEqual(got, v) {
				t.Fatalf("sent %#v, got %#v", v, got)
			}
		}
	})
}

func TestASendFromNoProcessHasNoSender(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		lt.OK(t, w.far.sees(w.near.site, p.Self()).SendValue(1))
		lt.Equal(t, next(t, p), proc.Msg{Value: 1})
	})
}

func TestAFailedSendLeavesTheBuf(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, node.Config{MaxFrame: 1 << 20})
		s := w.start(t, server(nil))
		b := filled(1 << 20)
		lt.Is(t, p.SendOwned(s, b), xtc.ErrTooLarge)
		lt.Is(t, errOf(echo.Call(p, s, b)), xtc.ErrTooLarge)
		lt.Is(t, proc.SendWait(p, s, proc.Msg{Buf: b, Value: t}), node.ErrCannotCross)
		works(t, p, s)
		w.near.Disconnect(w.far.ID(), errBoom)
		lt.Is(t, p.SendOwned(s, b), xtc.ErrNodeDown, errBoom)
		lt.Is(t, p.SendOwned(w.near.Import(node.Ref{Node: 7, Serial: 1}), b), xtc.ErrNodeDown)
		intact(t, b, 1<<20)
	})
}

func TestMailForAnExitedProcessIsCountedAndThenRefused(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		s := w.start(t, idle)
		w.real(s).Kill()
		synctest.Wait()
		lt.OK(t, p.SendOwned(s, filled(1000)))
		synctest.Wait()
		lt.Equal(t, w.far.loop.Stats().Dropped, 1)
		lt.Is(t, p.Send(s, nil), xtc.ErrNoProc)
	})
}

func TestAnOwnedBufIsNotCopied(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		const n = 5000
		written, read := make(chan *byte, 1), make(chan *byte, 1)
		for _, c := range []*tap{w.near.conn, w.far.conn} {
			c.onSend.Store(new(func(pieces [][]byte) {
				if last := pieces[len(pieces)-1]; len(last) == n {
					written <- &last[0]
				}
			}))
			c.onRecv.Store(new(func(frame []byte) {
				if len(frame) > n {
					read <- &frame[len(frame)-n]
				}
			}))
		}
		s := w.start(t, server(nil))
		for _, trip := range []func(b xtc.Buf) xtc.Buf{
			func(b xtc.Buf) xtc.Buf { lt.OK(t, p.SendOwned(s, b)); return next(t, p).Buf },
			func(b xtc.Buf) xtc.Buf { return must(echo.Call(p, s, b)) },
		} {
			b := filled(n)
			at, places := &b.Bytes()[0], make(chan [4]*byte, 1)
			go func() { places <- [4]*byte{<-written, <-read, <-written, <-read} }()
			b = trip(b)
			got := <-places
			lt.Equal(t, got[0], at)
			lt.Equal(t, got[2], got[1])
			lt.Equal(t, &b.Bytes()[0], got[3])
			intact(t, b, n)
		}
	})
}

func TestManyMessagesShareAWrite(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		me := w.far.sees(w.near.site, p.Self())
		w.far.conn.sends.shut()
		before := w.far.conn.frames.Load()
		for i := range 300 {
			lt.OK(t, me.SendOwned(filled(i)))
		}
		w.far.conn.sends.open()
		for i := range 300 {
			b := next(t, p).Buf
			intact(t, b.Append(0xee).Slice(0, i), i) // which must not touch its neighbour
		}
		if n := w.far.conn.frames.Load() - before; n > 2 {
			t.Fatalf("%d frames", n)
		}
		synctest.Wait()
		out, in := node.StatsOf(w.far.loop), node.StatsOf(w.near.loop)
		lt.Equal(t, out.Sent, 300)
		lt.Equal(t, in.Received, 300)
		lt.Equal(t, in.BytesReceived, out.BytesSent)
		lt.Equal(t, [2]int{out.Links, out.Queued}, [2]int{1, 0})
	})
}

func TestAFullReceiverSlowsOnlyItsSenders(t *testing.T) {
	for name, limit := range map[string]proc.Option{"count": proc.WithMailboxCap(8), "bytes": proc.WithMailboxBytes(8 * 300)} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
				resume, got := make(chan struct{}), 0
				slow := w.start(t, proc.Func(func(p *proc.Proc) error {
					for <-resume; got < 100; got++ {
						m := next(t, p)
						lt.Equal(t, m.Value, any(got))
						intact(t, m.Buf, 300)
					}
					return nil
				}), limit)
				sent := 0
				sender := w.near.start(t, proc.Func(func(p *proc.Proc) error {
					for ; sent < 100; sent++ {
						lt.OK(t, proc.SendWait(p, slow, proc.Msg{Buf: filled(300), Value: sent}))
						lt.OK(t, p.Sleep(time.Millisecond))
					}
					return nil
				}))
				lt.OK(t, p.Sleep(time.Minute))
				lt.Equal(t, sent, 8)
				b := filled(10)
				lt.Is(t, p.SendOwned(slow, b), xtc.ErrFull)
				ctx, cancel := context.WithTimeout(p, time.Second)
				defer cancel()
				lt.Is(t, proc.SendWait(ctx, slow, proc.Msg{Buf: b}), context.DeadlineExceeded)
				intact(t, b, 10)
				works(t, p, w.start(t, server(nil)))

				p.Monitor(slow)
				start := time.Now()
				close(resume)
				lt.OK(t, lt.Recv[proc.Down](t, p).Reason)
				lt.OK(t, sender.Wait(p))
				lt.Equal(t, got, 100)
				if d := time.Since(start); d > time.Second {
					t.Fatalf("took %v, so credit waited for a heartbeat", d)
				}
			})
		})
	}
}

// fill sends until the receiver's window is full.
func fill(t *testing.T, p *proc.Proc, to proc.PID) {
	for range 5000 {
		if err := p.Send(to, []byte("x")); err != nil {
			lt.Is(t, err, xtc.ErrFull)
			return
		}
		synctest.Wait()
	}
	t.Fatal("the window never filled")
}

func TestAWaitForRoomEndsWithTheReceiverOrTheLink(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for _, c := range []struct {
			end  func(proc.PID)
			want error
		}{
			{func(s proc.PID) { s.Stop(errBoom) }, xtc.ErrNoProc}, // signals need no room
			{proc.PID.Kill, xtc.ErrNoProc},
			{func(proc.PID) { w.far.conn.Close() }, xtc.ErrNodeDown},
		} {
			s := w.start(t, idle, proc.WithMailboxCap(2))
			fill(t, p, s)
			time.AfterFunc(time.Second, func() { c.end(s) })
			var err error
			b := filled(500)
			for range 10 { // its exit frees room, and that news can come first
				if err = proc.SendWait(p, s, proc.Msg{Buf: b}); err != nil {
					break
				}
				b = filled(500)
				synctest.Wait()
			}
			lt.Is(t, err, c.want)
			intact(t, b, 500)
		}
	})
}

func TestAGroupWithARemoteMember(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		g, a, b := pg.Named(p.Loop(), "g"), w.start(t, server(nil)), w.start(t, server(nil))
		lt.OK(t, g.Join(a))
		lt.OK(t, g.Join(b))
		lt.Equal(t, g.SendOwned(p, filled(400)).Sent, 2)
		intact(t, next(t, p).Buf, 400)
		intact(t, next(t, p).Buf, 400)
		a.Kill()
		lt.OK(t, a.Wait(p))
		lt.Equal(t, len(g.Members()), 1)
		lt.Is(t, g.Join(a), xtc.ErrNoProc)
		w.far.conn.Close()
		lt.Is(t, w.near.link.Wait(p), xtc.ErrNodeDown)
		lt.Equal(t, len(g.Members()), 0)
		if g.Join(b) == nil {
			t.Fatal("joined with no link")
		}
	})
}
