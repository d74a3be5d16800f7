package node_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestAPIDOfAThirdNodeIsDialled(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var x exchange
		a, b, c := x.add(p.Loop(), 0), x.add(lt.New(t), 0), x.add(lt.New(t), 0)
		third := c.start(t, server(nil))
		lt.OK(t, b.sees(a, p.Self()).SendValue(b.sees(c, third)))
		pid := lt.Recv[proc.PID](t, p)
		lt.Equal(t, pid, a.sees(c, third))
		works(t, p, pid)
		lt.Equal(t, len(a.Links()), 2)
		lt.Equal(t, len(b.Links()), 1)
	})
}

// relayed returns a pair whose sides reach each other only through mid.
func relayed(t *testing.T, p *proc.Proc) (w pair, mid site) {
	mid = siteOn(lt.New(t), node.Config{}) // which knows none of their types
	c := usual
	c.Via = mid.ID()
	w.near, _ = join(t, siteOn(p.Loop(), c), mid)
	w.far, _ = join(t, siteOn(lt.New(t), c), mid)
	return w, mid
}

func TestViaPassesEverythingOn(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w, mid := relayed(t, p)
		ended := make(chan string, 1)
		s := w.start(t, server(func(ctx context.Context) (int, error) {
			ended <- svr.Metadata(ctx, "k") + errOf(hang(ctx)).Error()
			return 0, ctx.Err()
		}), proc.WithName("s"))
		mid.start(t, idle, proc.WithName("s"))
		lt.Equal(t, must(w.near.Named(w.far.ID(), "s").Resolve(p)) == proc.PID{}, false)
		works(t, p, w.near.Named(w.far.ID(), "s"))
		intact(t, must(echo.Call(p, s, filled(9000))), 9000)
		lt.OK(t, echo.Cast(p, s, filled(9000)))
		lt.OK(t, proc.SendWait(p, s, proc.Msg{Buf: filled(900), Value: parcel{Text: "x", Who: p.Self()}}))
		m := next(t, p)
		lt.Equal(t, m.From, s)
		lt.Equal(t, m.Value.(parcel).Who, p.Self())
		intact(t, m.Buf, 900)
		lt.Equal(t, node.StatsOf(mid.loop).BytesSent > 27000, true)

		b := filled(700)
		started(t, errOf(svr.NewMethod[xtc.Buf, int]("unknown").Call(p, s, b)), false)
		ctx, cancel := context.WithTimeout(svr.WithMetadata(p, "k", "v: "), time.Second)
		defer cancel()
		lt.Is(t, errOf(run.Call(ctx, s, b)), context.DeadlineExceeded)
		lt.Equal(t, <-ended, "v: context deadline exceeded")

		p.TrapExits(true)
		p.Monitor(s)
		lt.OK(t, p.Link(s))
		s.Stop(xtc.ErrLimit)
		lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrLimit)
		lt.Equal(t, lt.Recv[proc.Exit](t, p).Reason, xtc.ErrLimit)

		far, unlinked := newPuppet(t, w.far.site), newPuppet(t, w.far.site)
		near := newPuppet(t, w.near.site)
		w.act(near, far, true)
		w.act(near, unlinked, true)
		w.act(near, unlinked, false)
		near.Self().Kill()
		lt.Equal(t, (<-far.exits).Reason, xtc.ErrKilled)
		synctest.Wait()
		lt.Equal(t, len(unlinked.exits), 0)
	})
}

func TestPIDsInARelayedValueAreTheSameAsAnyOther(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w, _ := relayed(t, p)
		look := svr.NewMethod[proc.PID, proc.PID]("look")
		def := server(nil, svr.Handle(look, func(_ struct{}, ctx context.Context, caller proc.PID) (proc.PID, error) {
			lt.Equal(t, caller, w.real(p.Self()))
			return proc.From(ctx).Self(), nil
		}))
		def.Info = func(_ struct{}, q *proc.Proc, m proc.Msg) error {
			return q.SendValue(m.From, m.Value.(parcel).Who == m.From)
		}
		s := w.start(t, def)
		lt.Equal(t, must(look.Call(p, s, p.Self())), s)
		lt.OK(t, p.SendValue(s, parcel{Who: p.Self()}))
		lt.Equal(t, lt.Recv[bool](t, p), true)
	})
}

// A loop with a cluster and a child has a node, and so an ID, for each.
func TestARelayWithTwoIDsIsOneNodeToItsPeer(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		mid := lt.New(t)
		outer := pair{}
		outer.near, outer.far = join(t, siteOn(p.Loop(), usual), siteOn(mid, usual))
		inner, c := pair{}, usual
		parent := siteOn(mid, usual)
		c.Via = parent.ID()
		inner.near, inner.far = join(t, parent, siteOn(lt.New(t), c))
		isSelf := svr.NewMethod[proc.PID, bool]("isSelf")
		forwarder, forward := startForwarder(t, inner, inner.far.start(t, server(nil,
			svr.Handle(isSelf, func(_ struct{}, ctx context.Context, pid proc.PID) (bool, error) {
				return pid == proc.From(ctx).Self(), nil
			}))))
		forward()
		to := outer.near.sees(outer.far.site, forwarder)
		lt.Equal(t, must(isSelf.Call(p, to, to)), true)
	})
}

// garbler writes the number 13 as no CBOR.
type garbler struct{ node.Codec }

func (g garbler) Marshal(v any) ([]byte, error) {
	if n, ok := v.(*int); ok && *n == 13 {
		return []byte{0xff}, nil
	}
	return g.Codec.Marshal(v)
}

func TestAMalformedValueDoesNotBreakARelaysLinks(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		mid := siteOn(lt.New(t), node.Config{})
		c := usual
		c.Via, c.Encoding.Codec = mid.ID(), garbler{node.CBOR()}
		var w pair
		w.near, _ = join(t, siteOn(p.Loop(), c), mid)
		w.far, _ = join(t, siteOn(lt.New(t), c), mid)
		s := w.start(t, server(func(context.Context) (int, error) { return 13, nil }))

		request, response := errOf(double.Call(p, s, 13)), errOf(run.Call(p, s, xtc.Buf{}))
		says(t, request, "malformed value of node "+w.near.ID().String())
		started(t, request, false)
		says(t, response, "malformed value of node "+w.far.ID().String())
		lt.OK(t, p.SendValue(s, node.Undecoded{Type: "parcel", Data: []byte{0xff}}))
		says(t, lt.Recv[node.Undecoded](t, p).Err, "malformed")
		works(t, p, s)
		lt.Equal(t, len(mid.Links()), 2)
	})
}

func TestViaKeepsTheWindow(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w, _ := relayed(t, p)
		resume, got, sent := make(chan struct{}), 0, 0
		s := w.start(t, proc.Func(func(p *proc.Proc) error {
			for <-resume; ; got++ {
				m, err := p.RecvTimeout(time.Second)
				if err != nil {
					return nil
				}
				lt.Equal(t, m.Value, any(got))
			}
		}), proc.WithMailboxCap(4))
		for ; p.SendValue(s, sent) == nil && sent < 20000; sent++ {
			if sent < 10 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		lt.Is(t, p.SendValue(s, sent), xtc.ErrFull)
		close(resume)
		lt.OK(t, s.Wait(p))
		lt.Equal(t, got, sent)
	})
}

func TestAProcessBeyondABrokenRelayHasNotExited(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w, mid := relayed(t, p)
		s, unheard := w.start(t, server(nil)), w.start(t, server(nil))
		near, far := newPuppet(t, w.near.site), newPuppet(t, w.far.site)
		w.act(near, far, true)
		p.Monitor(s)
		works(t, p, s)
		w.far.conn.Close()
		lt.Is(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrNodeDown)
		lt.Is(t, (<-near.exits).Reason, xtc.ErrNodeDown)
		lt.Is(t, (<-far.exits).Reason, xtc.ErrNodeDown)
		for _, pid := range []proc.PID{s, unheard} {
			lt.Is(t, pid.Wait(p), xtc.ErrNodeDown)
			b := filled(400)
			lt.Is(t, errOf(echo.Call(p, pid, b)), xtc.ErrNodeDown)
			lt.OK(t, p.SendOwned(pid, b))
		}
		synctest.Wait()
		join(t, w.far.site, mid)
		works(t, p, s)
		works(t, p, unheard)
	})
}

// startForwarder starts a forwarder for target, a process of the far side. It forwards once
// the function is called, and exits with its target.
func startForwarder(t *testing.T, w pair, target proc.PID, opts ...proc.Option) (forwarder proc.PID, forward func()) {
	far, ready := new(core.RemoteState), make(chan struct{})
	forwarder = w.near.start(t, proc.Func(func(p *proc.Proc) error {
		<-ready
		(*core.Proc)(p).RemoteState().Forward()
		reason := make(chan error, 1)
		if _, ok := far.Target.Load().Watch(func(err error) { reason <- err }); !ok {
			return far.Target.Load().ExitReason()
		}
		select {
		case err := <-reason:
			return err
		case <-p.Done():
			return nil
		}
	}), append(opts, func(o *core.Options) { o.Remote, o.Server = far, call.Elsewhere{} })...)
	core.PID(w.real(forwarder)).Proc().Remote().SetAlias(core.PID(target).Proc())
	synctest.Wait()
	return forwarder, func() { close(ready) }
}

func TestAFrontStandsForItsTarget(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		target := w.far.start(t, server(hang))
		forwarder, forward := startForwarder(t, w, target, proc.WithName("forwarder"))
		lt.Equal(t, w.real(forwarder), target)
		lt.Equal(t, w.near.sees(w.far.site, target), forwarder)

		early := newPuppet(t, w.near.site)
		lt.OK(t, early.Link(forwarder))
		lt.OK(t, proc.SendWait(p, forwarder, proc.Msg{Buf: filled(600), Value: 0}))
		ctx, cancel := context.WithCancel(p)
		queued, given := echo.Go(p, forwarder, filled(700)), filled(800)
		f := run.Go(ctx, forwarder, given)
		cancel()
		started(t, errOf(f.Wait(p)), false)
		intact(t, given, 800)
		forward()
		lt.OK(t, proc.SendWait(p, forwarder, proc.Msg{Value: 1}))
		m := next(t, p)
		lt.Equal(t, [2]any{m.From, m.Value}, [2]any{forwarder, 0})
		intact(t, m.Buf, 600)
		lt.Equal(t, lt.Recv[int](t, p), 1)
		intact(t, must(queued.Wait(p)), 700)
		works(t, p, proc.Named(p.Loop(), "forwarder"))
		holds(t, must(mirror.Call(p, forwarder, holding(forwarder, p.Self()))), forwarder, p.Self())

		p.Monitor(forwarder)
		early.Self().Stop(errBoom) // which the target hears of, by the link made before Forward
		lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, errBoom)
		lt.OK(t, target.Wait(p))
	})
}

// A meanwhile is withdrawn mail that runs when it is taken, as in the middle of Forward.
type meanwhile func()

func (meanwhile) Peek() (any, bool)   { return nil, true }
func (f meanwhile) Take() (any, bool) { f(); return nil, false }
func (meanwhile) Drop()               {}

func TestAnExitDuringForwardReachesTheTargetUnlessUnlinked(t *testing.T) {
	for _, unlink := range []bool{false, true} {
		bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
			forwarder, forward := startForwarder(t, w, w.far.start(t, server(hang)))
			early := newPuppet(t, w.near.site)
			lt.OK(t, early.Link(forwarder))
			lt.OK(t, core.PID(forwarder).Proc().Post(nil, buf.Buf{}, meanwhile(func() {
				if unlink {
					early.Unlink(forwarder)
				}
				early.Self().Stop(errBoom)
				_ = early.Self().Wait(context.Background())
			})))
			p.Monitor(forwarder)
			forward()
			if unlink {
				synctest.Wait()
				works(t, p, forwarder)
			} else {
				lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, errBoom)
			}
		})
	}
}

func TestAFrontsCallsSayWhetherTheyStarted(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		forwarder, forward := startForwarder(t, w, w.far.start(t, server(hang)))
		forward()
		works(t, p, forwarder)
		synctest.Wait() // or an earlier record could be the one that is stuck
		w.near.conn.sends.shut()
		written, b := run.Go(p, forwarder, filled(300)), filled(300)
		synctest.Wait()
		unwritten := run.Go(p, forwarder, b)
		w.near.Disconnect(w.far.ID(), errBoom)
		for f, did := range map[svr.Future[int]]bool{written: true, unwritten: false} {
			err := errOf(f.Wait(p))
			lt.Is(t, err, xtc.ErrNoProc)
			says(t, err, "boom")
			started(t, err, did)
		}
		lt.Is(t, p.SendOwned(forwarder, b), xtc.ErrNoProc) //xtcvet:ignore a call that never started gives it back
		intact(t, b, 300)                                  //xtcvet:ignore likewise
	})
}

func TestMailFromAThirdNodeDoesNotOvertakeAFrontsMailbox(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		const n = 1000
		w := newPair(t, p, usual)
		third, _ := join(t, siteOn(lt.New(t), usual), w.near.site)
		for range 5 {
			target := w.far.start(t, proc.Func(func(p *proc.Proc) error {
				for i := range 2 * n {
					lt.Equal(t, lt.Recv[int](t, p), i)
				}
				return nil
			}))
			forwarder, forward := startForwarder(t, w, target)
			to := third.sees(w.near.site, forwarder)
			for i := range 2 * n {
				if i == n {
					synctest.Wait()
					forward()
				}
				lt.OK(t, proc.SendWait(context.Background(), to, proc.Msg{Value: i}))
			}
			lt.OK(t, target.Wait(p))
		}
	})
}
