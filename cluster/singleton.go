package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Singleton returns the Spec of a standby for the process called name. Start it, under a
// supervisor, on each node that may run that process. One standby at a time holds the
// name and starts spec(token); [Cluster.Named] finds the result.
//
// If the node loses its lease, the process is stopped with [ErrLeaseLost] and the standby
// goes on as one. If the process exits in any other way or fails to start, the name is
// freed for any standby, and this one exits with the same reason. Stopping or killing the
// standby does the same to the process, which then has 30 s to exit.
//
// After the last standby has gone, callers wait a second for its restart, and then get
// [xtc.ErrNoProc].
func (c *Cluster) Singleton(name string, spec func(Token) proc.Spec) proc.Spec {
	return holderSpec{func(p *proc.Proc) (proc.Body, error) {
		if err := c.checkSpec(p, checkName("name", name), spec == nil); err != nil {
			return nil, err
		}
		s := &standby{c: c, name: name, spec: spec}
		withdraw := func() {}
		if c.hosting.Err() == nil {
			withdraw = c.offer(standbyKeys+name, "standby")
		}
		done := c.beginServing()
		s.withdraw, s.done = withdraw, func() { withdraw(); done() }
		p.AtExit(func(error) { s.done() })
		return proc.Func(s.run), c.published(p, standbyKeys+name)
	}}
}

// checkSpec says why p cannot serve as a standby or a host.
func (c *Cluster) checkSpec(p *proc.Proc, badName error, noSpec bool) error {
	switch {
	case noSpec:
		return invalid("nil function")
	case (*placement.Loop)(p.Loop()) != c.loop:
		return invalid("started on a loop other than the one that joined")
	}
	return badName
}

// beginServing makes Drain wait for a call of done.
func (c *Cluster) beginServing() (done func()) {
	c.update(func() { c.serving++ })
	return sync.OnceFunc(func() { c.update(func() { c.serving-- }) })
}

type standby struct {
	c              *Cluster
	name           string
	spec           func(Token) proc.Spec
	withdraw, done func()
}

func (s *standby) run(p *proc.Proc) error {
	c := s.c
	ctx, cancel := c.within(p, c.hosting)
	defer cancel()
	for {
		inc, err := c.living(ctx)
		if err == nil {
			err = s.serve(ctx, p, inc)
		}
		switch {
		case p.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errLeft)):
			return nil
		case p.Err() != nil:
			return err
		case c.hosting.Err() != nil || c.loop.Closed(): // an exit would only make the supervisor try again
			s.done()
			c.sleep(p, forever)
			return nil
		case inc.checkLease() == nil:
			return err
		}
	}
}

// serve waits for the name, runs the process until that exits or ctx ends, and returns its exit reason.
func (s *standby) serve(ctx context.Context, p *proc.Proc, inc *incarnation) error {
	c := s.c
	if c.hosting.Err() != nil {
		return errLeft
	}
	h, token, err := inc.acquire(ctx, s.name, true)
	if err != nil {
		return err
	}
	pid, ref, err := p.StartMonitor(singletonSpec{s, inc, h, token, p})
	if err != nil {
		return err
	}
	defer pid.Kill()
	isDown := func(m proc.Msg) bool {
		down, ok := m.Value.(proc.Down)
		return ok && down.Ref == ref
	}
	m, err := p.RecvMatch(ctx, isDown)
	if err != nil {
		s.withdraw()
		if cause := context.Cause(p); cause != nil && !errors.Is(cause, xtc.ErrShutdown) {
			pid.Stop(cause)
		}
		c.handOver(p, inc.table.CloseClaims(h.claim), 0)
		if m, err = p.RecvMatch(context.WithoutCancel(p), isDown); err != nil {
			return err
		}
	}
	return m.Value.(proc.Down).Reason
}

// A singletonSpec starts a process under a hold, and gives that to it.
type singletonSpec struct {
	*standby
	inc   *incarnation
	hold  *hold
	token Token
	by    *proc.Proc
}

func (s singletonSpec) Start(ctx context.Context, opts ...proc.Option) (pid proc.PID, err error) {
	var born *placement.Proc
	defer func() { // also if the user's function panics
		switch {
		case pid != proc.PID{}:
			s.inc.bind(s.hold, pid)
		case !born.Gone(): // it was killed in its Init, and still runs
			s.inc.bind(s.hold, pidOf(born))
		default:
			s.inc.drop(s.hold)
		}
	}()
	spec := s.spec(s.token)
	if spec == nil {
		return pid, invalid("nil Spec")
	}
	ctx, cancel := s.c.within(ctx, s.inc.leased)
	defer cancel()
	pid, err = spec.Start(ctx, append(slices.Clip(opts), asHolder(s.by, s.name), func(o *placement.Options) {
		o.BeforeRun = func(p *placement.Proc) {
			born = p
			s.hold.claim.Starting(p)
		}
	})...)
	if err != nil {
		return proc.PID{}, err
	}
	return pid, nil
}

// asHolder names a process in logs, and leaves its stop to by when the loop shuts down.
func asHolder(by *proc.Proc, id string) proc.Option {
	return func(o *placement.Options) {
		o.Supervised, o.Role = true, &placement.Role{Supervisor: (*placement.Proc)(by), ID: id}
	}
}
