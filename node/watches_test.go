package node_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A puppet is a process that traps exits and does nothing, so that a test can act for it.
type puppet struct {
	*proc.Proc
	exits chan proc.Exit
}

func newPuppet(t *testing.T, s site) puppet {
	x := puppet{exits: make(chan proc.Exit, 9)}
	s.start(t, proc.Init(func(p *proc.Proc) (proc.Body, error) {
		x.Proc = p
		p.TrapExits(true)
		return proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
			x.exits <- m.Value.(proc.Exit)
			return nil
		}), nil
	}))
	return x
}

// exitsWith sends a last word to whoever speaks to it, and returns reason.
func exitsWith(reason error) proc.Func {
	return func(p *proc.Proc) error {
		m, err := p.Recv()
		if err != nil {
			return err
		}
		_ = p.SendValue(m.From, "last")
		return reason
	}
}

func TestMonitors(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for _, reason := range []error{nil, errBoom} {
			s := w.start(t, exitsWith(reason))
			a, removed, b := p.Monitor(s), p.Monitor(s), p.Monitor(s)
			p.Demonitor(removed)
			lt.OK(t, p.SendValue(s, 0))
			lt.OK(t, s.Wait(p))
			for _, want := range []any{"last", proc.Down{Ref: a, PID: s, Reason: reason}, proc.Down{Ref: b, PID: s, Reason: reason}} {
				lt.Equal(t, must(p.RecvTimeout(0)).Value, want) // all are here once Wait returns
			}
			p.Monitor(s)
			lt.Is(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrNoProc)
		}
		for want, ref := range map[error]node.Ref{xtc.ErrNoProc: {Node: w.far.ID(), Serial: 999}, xtc.ErrNodeDown: {Node: 7, Serial: 1}} {
			p.Monitor(w.near.Import(ref))
			lt.Is(t, lt.Recv[proc.Down](t, p).Reason, want)
		}
		silent(t, p)
	})
}

func TestStopKillAndWait(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for want, end := range map[error]func(proc.PID){
			xtc.ErrShutdown: func(s proc.PID) { s.Stop(nil) },
			errBoom:         func(s proc.PID) { s.Stop(errBoom) },
			xtc.ErrKilled:   proc.PID.Kill,
		} {
			s := w.start(t, idle)
			ctx, cancel := context.WithTimeout(p, time.Minute)
			lt.Is(t, s.Wait(ctx), context.DeadlineExceeded)
			cancel()
			p.Monitor(s)
			end(s)
			lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, want)
			lt.OK(t, s.Wait(p))
		}

		s := w.start(t, server(nil))
		for i := range 50 {
			lt.OK(t, p.SendValue(s, i))
		}
		s.Stop(nil)
		for i := range 50 { // it drains
			lt.Equal(t, lt.Recv[int](t, p), i)
		}

		s = w.start(t, idle)
		time.AfterFunc(time.Second, func() { w.far.conn.Close() })
		lt.Is(t, s.Wait(p), xtc.ErrNodeDown)
		lt.Is(t, s.Wait(p), xtc.ErrNodeDown)
	})
}

func TestLinksWithTrapping(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		p.TrapExits(true)
		for _, reason := range []error{nil, errBoom} {
			s := w.start(t, exitsWith(reason))
			lt.OK(t, p.Link(s))
			lt.OK(t, p.Link(s))
			lt.OK(t, p.SendValue(s, 0))
			lt.Equal(t, next(t, p).Value, "last")
			lt.Equal(t, next(t, p).Value, any(proc.Exit{PID: s, Reason: reason}))
			lt.Is(t, p.Link(s), xtc.ErrNoProc)

			far := newPuppet(t, w.far.site)
			brief := w.near.start(t, proc.Func(func(p *proc.Proc) error {
				lt.OK(t, p.Link(w.near.sees(w.far.site, far.Self())))
				return reason
			}))
			lt.Equal(t, <-far.exits, proc.Exit{PID: w.far.sees(w.near.site, brief), Reason: reason})
		}
		lt.OK(t, p.Link(w.near.Import(node.Ref{Node: w.far.ID(), Serial: 999})))
		lt.Is(t, lt.Recv[proc.Exit](t, p).Reason, xtc.ErrNoProc)
		lt.Is(t, p.Link(w.near.Import(node.Ref{Node: 7, Serial: 1})), xtc.ErrNodeDown)

		far := newPuppet(t, w.far.site)
		lt.OK(t, p.Link(w.near.sees(w.far.site, far.Self())))
		synctest.Wait()
		w.far.conn.Close()
		lt.Is(t, lt.Recv[proc.Exit](t, p).Reason, xtc.ErrNodeDown)
		lt.Is(t, (<-far.exits).Reason, xtc.ErrNodeDown)
		silent(t, p)
	})
}

func TestLinksWithoutTrapping(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for _, makerExits := range []bool{true, false} {
			for _, reason := range []error{nil, errBoom} {
				a, b := newPuppet(t, w.near.site), newPuppet(t, w.far.site)
				a.TrapExits(false)
				b.TrapExits(false)
				lt.OK(t, a.Link(w.near.sees(w.far.site, b.Self())))
				synctest.Wait()
				if !makerExits {
					a, b = b, a
				}
				brief := must(proc.Spawn(a, exitsWith(reason)))
				if reason != nil {
					a.Self().Stop(reason)
				} else { // a normal exit, by way of a process that can make one
					lt.OK(t, b.Link(w.mutual(b.Loop(), brief)))
					synctest.Wait()
					lt.OK(t, brief.SendValue(0))
				}
				synctest.Wait()
				lt.Equal(t, context.Cause(b), reason)
			}
		}
		silent(t, p)
	})
}

// mutual returns the PID by which the loop l knows a process of the other side.
func (w pair) mutual(l *xtc.Loop, pid proc.PID) proc.PID {
	if l == w.near.loop {
		return w.near.sees(w.far.site, pid)
	}
	return w.real(pid)
}

// linkedAlike ends the link under a and b, and checks that both or neither were tied.
func linkedAlike(t *testing.T, w pair, pairs [][2]puppet) (linked int) {
	synctest.Wait()
	w.near.conn.Close()
	synctest.Wait()
	for i, ab := range pairs {
		if a, b := len(ab[0].exits), len(ab[1].exits); a != b || a > 1 {
			t.Fatalf("pair %d got %d and %d exits", i, a, b)
		}
		linked += len(ab[0].exits)
	}
	return linked
}

func (w pair) act(self, other puppet, link bool) {
	if pid := w.mutual(self.Loop(), other.Self()); link {
		_ = self.Link(pid)
	} else {
		self.Unlink(pid)
	}
}

func TestCrossingLinksAndUnlinksAgree(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *proc.Proc, w pair) {
		var pairs [][2]puppet
		w.near.conn.recvs.shut()
		w.far.conn.recvs.shut()
		for script := range 1 << 6 { // each side takes three steps before it hears of the other's
			a, b := newPuppet(t, w.near.site), newPuppet(t, w.far.site)
			for step := range 3 {
				w.act(a, b, script>>step&1 != 0)
				w.act(b, a, script>>(3+step)&1 != 0)
			}
			pairs = append(pairs, [2]puppet{a, b})
		}
		w.near.conn.recvs.open()
		w.far.conn.recvs.open()
		lt.Equal(t, linkedAlike(t, w, pairs), 16) // those in which both ended with Link
	})
}

func TestRacingLinksAndUnlinksAgree(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, usual)
		var pairs [][2]puppet
		for seed := range uint64(scaled(300)) {
			ab := [2]puppet{newPuppet(t, w.near.site), newPuppet(t, w.far.site)}
			var wg sync.WaitGroup
			for i := range 2 {
				wg.Go(func() {
					r := rand.New(rand.NewPCG(seed, uint64(i)))
					for range 6 {
						w.act(ab[i], ab[1-i], r.IntN(3) > 0)
						runtime.Gosched()
					}
				})
			}
			wg.Wait()
			pairs = append(pairs, ab)
		}
		if n := linkedAlike(t, w, pairs); n == 0 || n == len(pairs) {
			t.Fatalf("%d of %d are linked", n, len(pairs))
		}
	})
}

func TestALinkThatArrivesDuringACloseFires(t *testing.T) {
	bothWays(t, func(t *testing.T, _ *proc.Proc, w pair) {
		a, b := newPuppet(t, w.near.site), newPuppet(t, w.far.site)
		w.far.conn.recvs.shut()
		go w.near.link.Close(context.Background())
		synctest.Wait()
		w.act(b, a, true)
		lt.Equal(t, linkedAlike(t, w, nil), 0)
		w.far.conn.recvs.open()
		synctest.Wait()
		lt.Equal(t, [2]int{len(a.exits), len(b.exits)}, [2]int{1, 1})
	})
}
