package node_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestCallsCastsAndFutures(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		runs := 0
		s := w.start(t, server(func(context.Context) (int, error) { runs++; return runs, nil }))
		for _, n := range []int{0, 100, 100 << 10} {
			req := filled(n)
			intact(t, must(echo.Call(p, s, req)), n)
			consumed(t, req)
			lt.OK(t, run.Cast(p, s, filled(n)))
			lt.OK(t, echo.Cast(p, s, filled(n)))
		}
		var futures []svr.Future[int]
		for range 100 {
			futures = append(futures, run.Go(p, s, filled(300)))
		}
		for i, f := range futures {
			lt.Equal(t, must(f.Wait(p)), 4+i)
		}
		double.Go(p, s, 4).Then(p, func(n int, err error) error { return errors.Join(err, p.SendValue(p.Self(), n)) })
		lt.Equal(t, lt.Recv[int](t, p), 8)
	})
}

func TestDeferredReplies(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		later, replies := svr.NewMethod[int, xtc.Buf]("later"), make(chan svr.Reply[xtc.Buf], 4)
		s := w.start(t, server(nil, svr.HandleDeferred(later, func(_ struct{}, _ context.Context, _ int, r svr.Reply[xtc.Buf]) error {
			replies <- r
			return nil
		})))
		ctx, cancel := context.WithCancel(p)
		first, second, given, never := later.Go(p, s, 0), later.Go(p, s, 0), later.Go(ctx, s, 0), later.Go(p, s, 0)
		a, b, c, _ := <-replies, <-replies, <-replies, <-replies
		lt.OK(t, b.Send(filled(2000), nil))
		intact(t, must(second.Wait(p)), 2000)
		lt.OK(t, a.Send(filled(1), nil))
		intact(t, must(first.Wait(p)), 1)

		cancel()
		lt.Is(t, errOf(given.Wait(p)), context.Canceled)
		<-c.Context().Done()
		late := filled(3)
		lt.Is(t, c.Send(late, nil), xtc.ErrClosed)
		intact(t, late, 3)

		s.Kill()
		err := errOf(never.Wait(p))
		lt.Is(t, err, xtc.ErrNoProc)
		started(t, err, true)
	})
}

func TestAMachineMatchesAndPostponesRemoteCalls(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		s := w.start(t, fsm.Def[bool, int]{
			Init: func(*fsm.Machine[bool, int]) (bool, int, error) { return false, 0, nil },
			Handle: func(m *fsm.Machine[bool, int], ev fsm.Event) error {
				if n, reply, ok := fsm.Match(ev, double); ok {
					m.Goto(true)
					return reply.Send(2*n, nil)
				}
				if b, reply, ok := fsm.Match(ev, echo); ok && m.State() {
					return reply.Send(b, nil)
				} else if ok {
					m.Postpone()
				}
				return nil
			},
		})
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		f := echo.Go(p, s, filled(999))
		lt.Is(t, errOf(echo.Call(ctx, s, filled(999))), context.DeadlineExceeded)
		b := filled(500)
		err := errOf(run.Call(p, s, b))
		lt.Is(t, err, svr.ErrUnhandled)
		started(t, err, false)
		intact(t, b, 500)
		works(t, p, s)
		intact(t, must(f.Wait(p)), 999)
	})
}

func TestDeadlinesAndCancellationReachTheHandler(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		type ending struct {
			deadline time.Time
			err      error
		}
		ended := make(chan ending, 9)
		s := w.start(t, server(func(ctx context.Context) (int, error) {
			d, _ := ctx.Deadline()
			err := errOf(hang(ctx))
			ended <- ending{d, err}
			return 0, err
		}))
		at := time.Now().Add(time.Second)
		ctx, cancel := context.WithDeadline(p, at)
		defer cancel()
		err := errOf(run.Call(ctx, s, filled(300)))
		lt.Is(t, err, context.DeadlineExceeded)
		started(t, err, true)
		lt.Equal(t, <-ended, ending{at, context.DeadlineExceeded})

		ctx, cancel = context.WithCancel(p)
		queuedCtx, cancelQueued := context.WithCancel(p)
		f, queued := run.Go(ctx, s, filled(300)), run.Go(queuedCtx, s, filled(300))
		synctest.Wait()
		cancelQueued()
		started(t, errOf(queued.Wait(p)), true) // this side cannot know
		synctest.Wait()
		cancel()
		lt.Is(t, errOf(f.Wait(p)), context.Canceled)
		lt.Equal(t, <-ended, ending{err: context.Canceled})
		works(t, p, s)
		lt.Equal(t, len(ended), 0) // the queued one was skipped

		f = run.Go(p, s, filled(300))
		synctest.Wait()
		w.near.conn.Close()
		lt.Is(t, errOf(f.Wait(p)), xtc.ErrNodeDown)
		lt.Equal(t, <-ended, ending{err: context.Canceled})
	})
}

func TestAWaitForRoomCountsAgainstTheHandlersDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		def := server(func(ctx context.Context) (int, error) {
			deadline, _ := ctx.Deadline()
			return int(time.Until(deadline) / time.Second), nil
		})
		def.Info = func(_ struct{}, q *proc.Proc, _ proc.Msg) error { return q.Sleep(3 * time.Second) }
		s := newPair(t, p, usual).start(t, def, proc.WithMailboxCap(1))
		for range 2 { // one for the handler, and one for the window
			lt.OK(t, p.Send(s, nil))
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(p, 10*time.Second)
		defer cancel()
		lt.Equal(t, must(run.Call(ctx, s, xtc.Buf{})), 4)
	})
}

func TestMetadata(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		seen := make(chan string, 1)
		last := w.far.sees(w.near.site, w.near.start(t, server(func(ctx context.Context) (int, error) {
			seen <- fmt.Sprint(maps.Collect(svr.AllMetadata(ctx)))
			return 0, nil
		})))
		s := w.start(t, server(func(ctx context.Context) (int, error) {
			return run.Call(svr.WithMetadata(ctx, "b", svr.Metadata(ctx, "b")+"!"), last, xtc.Buf{})
		}))
		ctx := svr.WithMetadata(svr.WithMetadata(p, "a", "1"), "b", "2")
		must(run.Call(ctx, s, xtc.Buf{}))
		lt.Equal(t, <-seen, "map[a:1 b:2!]")
		lt.OK(t, run.Cast(ctx, s, xtc.Buf{}))
		lt.Equal(t, <-seen, "map[a:1 b:2!]")

		must(double.Call(svr.WithMetadata(p, "k", strings.Repeat("v", 16<<10-1)), s, 1))
		lt.Is(t, errOf(double.Call(svr.WithMetadata(p, "k", strings.Repeat("v", 16<<10)), s, 1)), xtc.ErrTooLarge)
		for i := range 62 {
			ctx = svr.WithMetadata(ctx, strconv.Itoa(i), "")
		}
		must(double.Call(ctx, s, 1))
		lt.Is(t, errOf(double.Call(svr.WithMetadata(ctx, "more", ""), s, 1)), xtc.ErrTooLarge)
	})
}

func TestTheRequestComesBackIfTheCallNeverStarted(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		const n = 3000
		kept := func(err error, b xtc.Buf, want error) {
			t.Helper()
			lt.Is(t, err, want)
			started(t, err, false)
			intact(t, b, n)
		}
		s, b := w.start(t, server(hang)), filled(n)
		kept(errOf(svr.NewMethod[xtc.Buf, int]("unknown").Call(p, s, b)), b, svr.ErrUnhandled) //xtcvet:ignore a call that never started gives it back
		b = filled(n)
		kept(errOf(svr.NewMethod[xtc.Buf, int]("echo").Call(p, s, b)), b, svr.ErrUnhandled) //xtcvet:ignore likewise
		b = filled(n)
		kept(errOf(echo.Call(p, w.start(t, idle), b)), b, svr.ErrUnhandled) //xtcvet:ignore likewise
		b = filled(n)
		kept(errOf(echo.Call(p, w.near.Import(node.Ref{Node: w.far.ID(), Serial: 1 << 63}), b)), b, xtc.ErrNoProc) //xtcvet:ignore likewise

		first, second := filled(n), filled(n)
		running, queued := run.Go(p, s, first), run.Go(p, s, second)
		s.Kill()
		kept(errOf(queued.Wait(p)), second, xtc.ErrNoProc)               //xtcvet:ignore likewise
		if err := errOf(running.Wait(p)); err.(*svr.CallError).Started { //nolint:errorlint // Wait's own
			consumed(t, first)
		} else {
			kept(err, first, xtc.ErrNoProc)
		}

		s, b = w.start(t, server(hang), proc.WithMailboxCap(1)), filled(n)
		lt.OK(t, run.Cast(p, s, filled(n)))
		fill(t, p, s)
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		kept(errOf(echo.Call(ctx, s, b)), b, context.DeadlineExceeded) //xtcvet:ignore a call that never started gives it back
		w.real(s).Kill()
		synctest.Wait()

		s, first, second = w.start(t, server(hang)), filled(n), filled(n)
		w.near.conn.sends.shut()
		written := run.Go(p, s, first)
		synctest.Wait()
		unwritten := run.Go(p, s, second)
		w.near.Disconnect(w.far.ID(), errBoom)
		kept(errOf(unwritten.Wait(p)), second, errBoom) //xtcvet:ignore likewise
		started(t, errOf(written.Wait(p)), true)
		consumed(t, first)
	})
}

func TestErrorsKeepTheirTextAndSentinels(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		replies := make(chan error, 1)
		s := w.start(t, server(func(context.Context) (int, error) { return 7, <-replies }))
		cross := func(sent error) error {
			replies <- sent
			n, err := run.Call(p, s, xtc.Buf{})
			lt.Equal(t, n, 7)
			started(t, err, true)
			return errors.Unwrap(err)
		}
		for _, sentinel := range []error{errBoom, io.EOF, context.Canceled, xtc.ErrFull, xtc.ErrNoProc, sup.ErrRestartLimit} {
			lt.Equal(t, cross(sentinel), sentinel)
			sent := fmt.Errorf("while testing: %w", errors.Join(sentinel, xtc.ErrLimit))
			got := cross(sent)
			lt.Is(t, got, sentinel, xtc.ErrLimit)
			lt.Equal(t, got.Error(), sent.Error())
			lt.Equal(t, errors.Is(got, xtc.ErrClosed), false)
		}
		lt.Equal(t, errors.Is(cross(errors.New(errBoom.Error())), errBoom), false)
		lt.Equal(t, cross(errors.New("")).Error(), "")
		lt.Equal(t, len(cross(errors.New(strings.Repeat("x", 1<<20))).Error()), 32<<10)
		nested := errBoom
		for range 10 {
			nested = &proc.ExitError{PID: w.real(s), Reason: nested}
		}
		says(t, cross(nested), "boom")
		works(t, p, s)
	})
}

func TestAPanicFailsTheCall(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		s := w.start(t, server(func(context.Context) (int, error) { panic("ouch") }))
		p.Monitor(s)
		err := errOf(run.Call(p, s, filled(400)))
		started(t, err, true)
		exit, _ := errors.AsType[*proc.ExitError](err)
		lt.Equal(t, exit.PID, s)
		for _, reason := range []error{exit.Reason, lt.Recv[proc.Down](t, p).Reason} {
			panicked, _ := errors.AsType[*proc.PanicError](reason)
			lt.Equal(t, panicked.Value, any("ouch"))
			lt.Equal(t, strings.Contains(string(panicked.Stack), "TestAPanicFailsTheCall"), true)
		}
	})
}

func TestNamedFollowsASupervisedRestart(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		tree := w.start(t, sup.Tree{MinBackoff: time.Second, Children: []sup.Child{{Name: "s", Spec: server(hang)}}})
		name := w.near.Named(w.far.ID(), "s")
		first := must(name.Resolve(p))
		synctest.Wait()
		before := node.StatsOf(p.Loop()).Sent
		works(t, p, name)
		lt.Equal(t, node.StatsOf(p.Loop()).Sent-before, 1)

		running := run.Go(p, name, filled(300))
		synctest.Wait()
		queued := echo.Go(p, name, filled(300))
		first.Kill()
		started(t, errOf(running.Wait(p)), true)
		synctest.Wait() // the news of the exit follows the reply
		ctx, cancel := context.WithTimeout(p, time.Millisecond)
		defer cancel()
		lt.Is(t, errOf(name.Resolve(ctx)), context.DeadlineExceeded)
		intact(t, must(queued.Wait(p)), 300)
		lt.Equal(t, must(name.Resolve(p)) == first, false)

		tree.Stop(nil)
		lt.OK(t, tree.Wait(p))
		lt.Is(t, errOf(double.Call(p, name, 1)), xtc.ErrNoProc)
		lt.Is(t, errOf(w.near.Named(0, "s").Resolve(p)), xtc.ErrInvalid)
		lt.Is(t, errOf(w.near.Named(7, "s").Resolve(p)), xtc.ErrNodeDown)
		lt.OK(t, proc.Register(p.Loop(), "me", p.Self()))
		lt.Equal(t, must(w.near.Named(w.near.ID(), "me").Resolve(p)), p.Self())
	})
}
