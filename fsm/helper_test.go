package fsm_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	machine = fsm.Machine[string, int]
	def     = fsm.Def[string, int]
	act     = func(m *machine)
)

var (
	double = svr.NewMethod[int, int]("double")
	echo   = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
)

func inA(*machine) (string, int, error) { return "a", 0, nil }

// A rig is a machine that starts in state "a", runs each act that it is sent, and
// keeps a trace of its other events.
type rig struct {
	t   *testing.T
	p   *proc.Proc
	pid proc.PID

	mu    sync.Mutex
	trace []string
}

// start starts d as a rig. Its Init and Handle may be nil.
func start(t *testing.T, p *proc.Proc, d def, opts ...proc.Option) *rig {
	t.Helper()
	r := &rig{t: t, p: p}
	if d.Init == nil {
		d.Init = inA
	}
	handle := d.Handle
	d.Handle = func(m *machine, ev fsm.Event) error {
		if f, ok := ev.Msg.Value.(act); ok {
			f(m)
			return nil
		}
		r.note("%s:%s", m.State(), label(ev))
		if handle == nil {
			return nil
		}
		return handle(m, ev)
	}
	r.pid = looptest.Start(t, p, d, opts...)
	return r
}

func label(ev fsm.Event) string {
	switch {
	case ev.Msg.Value != nil:
		return fmt.Sprint(ev.Msg.Value)
	case ev.Name != "":
		return ev.Name
	}
	return ev.Kind.String()
}

func (r *rig) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trace = append(r.trace, fmt.Sprintf(format, args...))
}

func (r *rig) send(values ...any) {
	r.t.Helper()
	for _, v := range values {
		looptest.OK(r.t, r.p.SendValue(r.pid, v))
	}
}

// saw checks the trace since the last check, once the machine is idle.
func (r *rig) saw(want string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	looptest.Equal(r.t, strings.Join(r.trace, " "), want)
	r.trace = nil
}

// exit runs cause and returns the reason with which the machine then exits.
func (r *rig) exit(cause func()) error {
	r.t.Helper()
	r.p.Monitor(r.pid)
	cause()
	return looptest.Recv[proc.Down](r.t, r.p).Reason
}

func goTo(s string) act { return func(m *machine) { m.Goto(s) } }

// waitInA postpones everything in state "a", and serves the methods in any other.
func waitInA(m *machine, ev fsm.Event) error {
	if m.State() == "a" {
		m.Postpone()
	} else if n, reply, ok := fsm.Match(ev, double); ok {
		_ = reply.Send(2*n, nil)
	} else if b, reply, ok := fsm.Match(ev, echo); ok {
		return reply.Send(b, nil)
	}
	return nil
}
