package placement

import (
	"log/slog"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/gid"
)

// A Machine is one more loop in a simulation, whose goroutines can be frozen.
type Machine struct {
	core.Simulator
	Loop *Loop

	mu      sync.Mutex
	own     map[int64]bool // goroutines
	freezes int
	thawed  chan struct{}
}

// NewMachine returns a Machine in the simulation that l is in.
func NewMachine(l *Loop, log *slog.Logger) *Machine {
	m := &Machine{Simulator: l.World(), own: map[int64]bool{}}
	m.Loop = core.NewLoop(core.Config{Simulator: m, Workers: 1, Logger: log})
	return m
}

// Unwrap is for Loop.World.
func (m *Machine) Unwrap() core.Simulator { return m.Simulator }

// Freeze holds up each of m's goroutines at its next use of the library, until thaw is called.
func (m *Machine) Freeze() (thaw func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.freezes++; m.freezes == 1 {
		m.thawed = make(chan struct{})
	}
	return sync.OnceFunc(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.freezes--; m.freezes == 0 {
			close(m.thawed)
		}
	})
}

// hold follows each grant of a turn.
func (m *Machine) hold() {
	for {
		m.mu.Lock()
		frozen, thawed := m.freezes > 0 && m.own[gid.ID()], m.thawed
		m.mu.Unlock()
		if !frozen {
			return
		}
		<-thawed
		m.Simulator.SimEnter("", nil)
	}
}

// SimEnter is core.Simulator's.
func (m *Machine) SimEnter(op string, target *Proc) {
	m.Simulator.SimEnter(op, target)
	m.hold()
}

// NextMail is core.Simulator's.
func (m *Machine) NextMail() {
	m.Simulator.NextMail()
	m.hold()
}

// Unpark is core.Simulator's.
func (m *Machine) Unpark() {
	m.Simulator.Unpark()
	m.hold()
}

// SimGo is core.Simulator's.
func (m *Machine) SimGo(p *Proc, f func()) func() {
	return m.Simulator.SimGo(p, func() {
		id := gid.ID()
		m.mu.Lock()
		m.own[id] = true
		m.mu.Unlock()
		defer func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			delete(m.own, id)
		}()
		m.hold()
		f()
	})
}
