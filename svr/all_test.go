package svr_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// member starts a server whose handler for m is f.
func member[Req, Resp any](t *testing.T, p *proc.Proc, m *svr.Method[Req, Resp], f func(context.Context, Req) (Resp, error)) proc.PID {
	return lt.Start(t, p, svr.Def[int]{
		Init:   func(*proc.Proc) (int, error) { return 0, nil },
		Routes: []svr.Route[int]{svr.Handle(m, func(_ int, ctx context.Context, req Req) (Resp, error) { return f(ctx, req) })},
	}, proc.WithMailboxCap(1))
}

func TestCallAllIsHeldUpByNoMember(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		ask, refusal := svr.NewMethod[int, int]("ask"), errors.New("no")
		after := func(d time.Duration, err error) proc.PID {
			return member(t, p, ask, func(ctx context.Context, n int) (int, error) {
				return n + 1, errors.Join(proc.From(ctx).Sleep(d), err)
			})
		}
		jammed, busy, dead := after(time.Hour, nil), after(time.Second, nil), after(0, nil)
		defer jammed.Kill()
		for range 2 { // one runs, and one fills the mailbox
			lt.OK(t, errors.Join(ask.Cast(p, jammed, 0), ask.Cast(p, busy, 0)))
			synctest.Wait()
		}
		dead.Kill()
		to := []proc.PID{jammed, busy, dead, {}, after(0, refusal), after(4*time.Second, nil), after(4*time.Second, nil)}
		ctx, cancel := context.WithTimeout(p, 5*time.Second)
		defer cancel()
		answers, err := ask.CallAll(ctx, to, 1)
		lt.Is(t, err, context.DeadlineExceeded, xtc.ErrNoProc, refusal)
		for i, want := range []error{context.DeadlineExceeded, nil, xtc.ErrNoProc, xtc.ErrNoProc, refusal, nil, nil} {
			if a := answers[i]; a.PID != to[i] || !errors.Is(a.Err, want) || want == nil && a.Resp != 2 {
				t.Errorf("answer %d is %+v, want the error %v", i, a, want)
			}
		}
		answers, err = ask.CallAll(p, nil, 1)
		lt.OK(t, err)
		lt.Equal(t, len(answers), 0)
	})
}

func TestCallAllByAMember(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		poll := svr.NewMethod[[]proc.PID, []svr.Answer[int]]("poll")
		one := svr.NewMethod[int, int]("one")
		other := member(t, p, one, func(context.Context, int) (int, error) { return 1, nil })
		self := member(t, p, poll, func(ctx context.Context, to []proc.PID) ([]svr.Answer[int], error) {
			answers, _ := one.CallAll(ctx, to, 0)
			return answers, nil
		})
		answers, err := poll.Call(p, self, []proc.PID{self, other})
		lt.OK(t, err)
		lt.Is(t, answers[0].Err, svr.ErrDeadlock)
		lt.Equal(t, answers[1].Resp, 1)
	})
}

func TestCallAllCopiesABuf(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		mark := svr.NewMethod[xtc.Buf, xtc.Buf]("mark")
		f := func(_ context.Context, b xtc.Buf) (xtc.Buf, error) { b.Bytes()[0]++; return b, nil }
		req := xtc.Clone([]byte("a"))
		defer req.Release()
		answers, err := mark.CallAll(p, []proc.PID{member(t, p, mark, f), member(t, p, mark, f), {}}, req)
		lt.Is(t, err, xtc.ErrNoProc)
		for _, a := range answers[:2] {
			lt.Equal(t, string(a.Resp.Bytes()), "b")
			a.Resp.Release()
		}
		lt.Equal(t, string(req.Bytes()), "a")
	})
}
