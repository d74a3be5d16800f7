package svr

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An attempt is the caller's side of a call, across the servers that it tries.
type attempt struct {
	ctx    context.Context
	self   *core.Proc
	to     proc.Addr
	server *core.Proc // the latest
	lent   buf.Buf    // the caller's handle on the request, restored if it never starts
	size   int
	tries  int
	timing *call.Timing // of a Future
}

// aim finds the server that the address gives now, which must be a new one.
func (a *attempt) aim() error {
	a.self.Sync()
	if err := core.ErrOf(a.ctx, a.self); err != nil {
		return err
	}
	for {
		pid, ok := a.to.(proc.PID)
		if !ok && a.to != nil {
			var err error
			if pid, err = a.to.Resolve(a.ctx); err != nil {
				if a.server != nil && errors.Is(err, xtc.ErrNoProc) {
					return a.exited()
				}
				return err
			}
		}
		server := core.PID(pid).Proc()
		if a.tries++; server == a.server || a.tries > core.MaxResolves {
			return a.exited()
		}
		a.server = server
		switch {
		case call.ServerOf(server) != nil:
			return nil
		case server.Accepting():
			return ErrUnhandled
		}
	}
}

func (a *attempt) pid() proc.PID { return proc.PID(a.server.PID()) }

func (a *attempt) exited() error { return &proc.ExitError{PID: a.pid(), Reason: a.server.Fate()} }

// post queues r at the first server that takes it.
func (a *attempt) post(r call.Request, cast bool) error {
	for {
		if err := a.aim(); err != nil {
			return err
		}
		if l := a.server.Loop(); l.Observer() != nil && !cast && a.tries == 1 {
			a.timing = r.Header().Method.Time(l, l.Observer())
		}
		r.Header().Aim(a.server, cast)
		if err := call.Post(a.ctx, r, a.size); !errors.Is(err, xtc.ErrNoProc) {
			return err
		}
	}
}

// fail makes the error of a call that is over.
func (a *attempt) fail(m *call.Method, started bool, err error) error {
	if !started {
		a.lent.Restore()
	}
	return &CallError{To: a.pid(), Method: m.Label, Started: started, Err: err}
}
