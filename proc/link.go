package proc

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// A MonitorRef identifies a monitor. It is comparable and never reused.
type MonitorRef struct{ m *core.Monitor }

// Down says that a monitored process has exited. It arrives as a Msg's Value,
// and only from the runtime.
type Down struct {
	_      struct{}
	Ref    MonitorRef
	PID    PID
	Reason error
}

// Exit says to a process that traps exits that a linked one has exited. It
// arrives as a Msg's Value, and only from the runtime.
type Exit struct {
	_      struct{}
	PID    PID
	Reason error
}

// StartMonitor starts s and monitors it in one step, so that the Down has the
// true reason however soon the process exits.
func (p *Proc) StartMonitor(s Spec, opts ...Option) (PID, MonitorRef, error) {
	if s == nil {
		return PID{}, MonitorRef{}, fmt.Errorf("%w: nil Spec", xtc.ErrInvalid)
	}
	// A Spec may try more than once, or start helpers with the same options.
	var monitors []*core.Monitor
	watch := func(o *core.Options) {
		o.Monitor = p.core().NewMonitor()
		monitors = append(monitors, o.Monitor)
	}
	pid, err := s.Start(p, append(opts[:len(opts):len(opts)], watch)...)
	var ref MonitorRef
	for _, m := range monitors {
		if err == nil && m.Target() == pid.core() && ref.m == nil {
			ref.m = m
		} else {
			m.Remove()
		}
	}
	if err == nil && ref.m == nil {
		ref = p.Monitor(pid)
	}
	return pid, ref, err
}

// Monitor asks for one [Down] when pid exits. If it has already, the Down comes at
// once, with the reason [xtc.ErrNoProc].
func (p *Proc) Monitor(pid PID) MonitorRef {
	m := p.core().NewMonitor()
	m.Attach(pid.core())
	return MonitorRef{m}
}

// Demonitor ends one of p's monitors, and also withdraws a queued Down.
func (p *Proc) Demonitor(ref MonitorRef) {
	if ref.m != nil && ref.m.Owner() == p.core() {
		ref.m.Remove()
	}
}

// Link ties p and pid both ways. When one exits with any reason but nil, the other
// is stopped with that reason, unless it traps exits. Linking twice is linking
// once. If pid has exited, the error is an [*ExitError].
func (p *Proc) Link(pid PID) error { return p.core().Link(pid.core()) }

// Unlink unties p and pid. An Exit that is already queued stays.
func (p *Proc) Unlink(pid PID) { p.core().Unlink(pid.core()) }

// TrapExits sets whether the exit of a linked process, with a nil reason too,
// arrives as an [Exit] instead of stopping p. Stop and Kill are never trapped.
func (p *Proc) TrapExits(on bool) { p.core().TrapExits(on) }
