package proc

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/park"
	"github.com/goxtc/goxtc/xtc"
)

// ErrWrongGoroutine is the error of a receive by any goroutine but the one that
// is running the process.
var ErrWrongGoroutine = errs.WrongGoroutine

// Recv waits for the oldest message. It fails once the process is stopped.
func (p *Proc) Recv() (Msg, error) {
	var m core.Mail
	for {
		got, waker := p.core().RecvOrSleep(&m)
		if got {
			return Msg{From: pidOf(m.From), Buf: xtc.Buf(m.Cell.Handle()), Value: m.Value}, nil
		}
		if waker == nil {
			return p.recv(p, xtc.Forever, nil)
		}
		(*park.Parker).Sleep(waker) // named through its package, so that it is inlined
	}
}

// RecvTimeout is Recv that gives up after d with [xtc.ErrTimeout].
func (p *Proc) RecvTimeout(d time.Duration) (Msg, error) { return p.recv(p, d, nil) }

func (p *Proc) recv(ctx context.Context, d time.Duration, match core.Match) (Msg, error) {
	var m core.Mail
	if err := p.core().Recv(ctx, d, match, &m); err != nil {
		return Msg{}, err
	}
	return Msg{From: pidOf(m.From), Buf: xtc.Buf(m.Cell.Handle()), Value: m.Value}, nil
}

// RecvMatch waits for the oldest message that match accepts, and keeps the others
// in order. A nil match accepts any. The function only borrows each message: it
// can read it, but not move or release it.
//
// The wait ends with ctx, and also when the process is stopped unless ctx comes
// from context.WithoutCancel(p).
func (p *Proc) RecvMatch(ctx context.Context, match func(Msg) bool) (Msg, error) {
	if match == nil {
		return p.recv(ctx, xtc.Forever, nil)
	}
	return p.recv(ctx, xtc.Forever, func(from *core.Proc, b buf.Buf, v any) bool {
		return match(Msg{From: pidOf(from), Buf: xtc.Buf(b), Value: v})
	})
}

// RecvAs waits up to d for the oldest message whose Value is a T, and returns that
// value. If the message has a Buf too, it is released.
func RecvAs[T any](p *Proc, d time.Duration) (T, error) {
	m, err := p.recv(p, d, func(_ *core.Proc, _ buf.Buf, v any) bool {
		_, ok := v.(T)
		return ok
	})
	m.Release()
	v, _ := m.Value.(T)
	return v, err
}
