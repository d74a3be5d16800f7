package svr

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Def describes a server with state S. It is a [proc.Spec].
type Def[S any] struct {
	_ struct{}

	// Init makes the state, anew for each start. It is required.
	Init func(p *proc.Proc) (S, error)

	Routes []Route[S]

	// Interceptors run around every handler, the first outermost.
	Interceptors []Interceptor

	// Info gets the other mail, and owns it. An error ends the server, and
	// [proc.ErrDone] ends it normally. If Info is nil, such mail is logged and released.
	Info func(s S, p *proc.Proc, m proc.Msg) error

	// Terminate runs at the exit of a server whose Init succeeded, for any reason,
	// before the AtExit functions that Init added. It can still send replies.
	Terminate func(s S, p *proc.Proc, reason error)

	// Idle makes the server exit normally after this long with nothing to do: no mail, no
	// reply owed, no open [Future], no timer from [proc.Proc.After], no file operation or batch
	// ticket that it awaits, and no [KeepAwake]. Zero is never.
	Idle time.Duration

	// Inline promises that the handlers never block, lock a thread or call
	// [runtime.Goexit], so that an idle server may run on its caller's goroutine.
	Inline bool
}

// Start starts the server and returns once Init has. A Def that makes no sense gives
// [xtc.ErrInvalid], with the field's name.
func (d Def[S]) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	if err := d.check(); err != nil {
		return proc.PID{}, fmt.Errorf("%w: svr.Def.%w", xtc.ErrInvalid, err)
	}
	s := newServer(&d)
	o := core.NewOptions(opts)
	if o.Server, o.Inline = s, d.Inline; d.Inline {
		o.Server = &inlineServer{anyServer: s, calls: &s.calls}
	}
	p, err := core.Spawn(ctx, &starter[S]{s, d.Init, d.Terminate}, &o)
	return pidOf(p), err
}

func (d *Def[S]) check() error {
	switch {
	case d.Init == nil:
		return errors.New("Init is nil") //nolint:staticcheck // a field's name
	case d.Idle < 0:
		return fmt.Errorf("Idle is negative: %v", d.Idle) //nolint:staticcheck // a field's name
	case slices.ContainsFunc(d.Interceptors, func(i Interceptor) bool { return i == nil }):
		return errors.New("Interceptors has a nil entry") //nolint:staticcheck // a field's name
	}
	seen := map[string]bool{}
	for i, r := range d.Routes {
		var problem string
		switch {
		case r.method == nil || r.handler == nil:
			problem = "has no method or no handler"
		case r.method.Label == "" || strings.HasPrefix(r.method.Label, "$"):
			problem = fmt.Sprintf("has the reserved name %q", r.method.Label)
		case seen[r.method.Label]:
			problem = fmt.Sprintf("repeats the method %q", r.method.Label)
		default:
			seen[r.method.Label] = true
			continue
		}
		return fmt.Errorf("Routes[%d] %s", i, problem) //nolint:staticcheck // a field's name
	}
	return nil
}
