package svr_test

import (
	"context"
	"testing"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var takeBuf = svr.NewMethod[xtc.Buf, int]("take")

// A vacant address gives one PID, and is then slow to give up on the next.
type vacant struct{ first proc.PID }

func (v *vacant) Resolve(ctx context.Context) (pid proc.PID, err error) {
	if pid, v.first = v.first, pid; pid == (proc.PID{}) {
		<-ctx.Done()
		time.Sleep(time.Second)
	}
	return pid, ctx.Err()
}

func TestWaitKnowsThatAnEndedCallNeverStarted(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false))
		free := occupy(t, p, s)
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		b := xtc.Clone([]byte("mine"))
		defer b.Release()
		f := takeBuf.Go(ctx, &vacant{s}, b)
		s.Kill()
		free()
		_, err := f.Wait(ctx)
		failure(t, err, false, context.DeadlineExceeded)
		Equal(t, string(b.Bytes()), "mine")
	})
}

func TestDroppedThenReleasesARequestThatCameBack(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		b := xtc.Alloc(1)
		OK(t, Start(t, p, proc.Func(func(p *proc.Proc) error {
			takeBuf.Go(p, proc.PID{}, b).Then(p, func(int, error) error { return nil })
			return nil
		})).Wait(p))
		Panics(t, func() { b.Bytes() })
	})
}
