package proc

import (
	"context"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// These types present this package's to core, which cannot import it. They keep
// the methods that core needs out of the public API.
type (
	funcBody    Func
	handlerBody Handler
	initBody    Init
)

func (f funcBody) Main(p *core.Proc) error { return f((*Proc)(p)) }

func (h handlerBody) Handle(p, from *core.Proc, b buf.Buf, v any) error {
	return h((*Proc)(p), Msg{From: pidOf(from), Buf: xtc.Buf(b), Value: v})
}

func (i initBody) Init(p *core.Proc) (core.Body, error) {
	body, err := i((*Proc)(p))
	if f, _ := body.(Func); f != nil {
		return funcBody(f), err
	}
	if h, _ := body.(Handler); h != nil {
		return handlerBody(h), err
	}
	return nil, err
}

// Core hands users values of this package's types.
func init() {
	core.Public.Context = func(p *core.Proc) context.Context { return (*Proc)(p) }
	core.Public.Down = func(m *core.Monitor, reason error) any {
		return Down{Ref: MonitorRef{m}, PID: pidOf(m.Target()), Reason: reason}
	}
	core.Public.Exit = func(p *core.Proc, reason error) any { return Exit{PID: pidOf(p), Reason: reason} }
	core.Public.Exited = func(p *core.Proc, reason error) error { return &ExitError{PID: pidOf(p), Reason: reason} }
	core.Public.Resolve = func(ctx context.Context, addr any) (*core.Proc, error) {
		pid, err := addr.(Addr).Resolve(ctx)
		return pid.core(), err
	}
	core.Public.Panic = func(value any, stack []byte) error { return &PanicError{Value: value, Stack: stack} }
}
