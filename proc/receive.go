package proc

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/xtc"
)

// ErrWrongGoroutine is the error of a receive by any goroutine but the one that
// is running the process.
var ErrWrongGoroutine = errs.WrongGoroutine

func msgOf(m core.Msg) Msg { return Msg{From: pidOf(m.From), Buf: xtc.Buf(m.Buf), Value: m.Value} }

// Recv waits for the oldest message. It fails once the process is stopped.
func (p *Proc) Recv() (Msg, error) {
	if from, b, v, ok := p.core().Next(); ok {
		return Msg{From: pidOf(from), Buf: xtc.Buf(b), Value: v}, nil
	}
	return p.RecvTimeout(xtc.Forever)
}

// RecvTimeout is Recv that gives up after d with [xtc.ErrTimeout].
func (p *Proc) RecvTimeout(d time.Duration) (Msg, error) {
	m, err := p.core().Recv(nil, d, nil) //nolint:staticcheck // nil stands for p, and is quicker
	return msgOf(m), err
}

// RecvMatch waits for the oldest message that match accepts, and keeps the others
// in order. A nil match accepts any. The function only borrows each message: it
// can read it, but not move or release it.
//
// The wait ends with ctx, and also when the process is stopped unless ctx comes
// from context.WithoutCancel(p).
func (p *Proc) RecvMatch(ctx context.Context, match func(Msg) bool) (Msg, error) {
	var accept func(core.Msg) bool
	if match != nil {
		accept = func(m core.Msg) bool { return match(msgOf(m)) }
	}
	m, err := p.core().Recv(ctx, xtc.Forever, accept)
	return msgOf(m), err
}

// RecvAs waits up to d for the oldest message whose Value is a T, and returns that
// value. If the message has a Buf too, it is released.
func RecvAs[T any](p *Proc, d time.Duration) (T, error) {
	m, err := p.core().Recv(nil, d, func(m core.Msg) bool { //nolint:staticcheck // nil stands for p
		_, ok := m.Value.(T)
		return ok
	})
	m.Buf.Release()
	v, _ := m.Value.(T)
	return v, err
}
