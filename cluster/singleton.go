package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// linger is how long a node still counts as standing by after its singleton has failed,
// so that callers wait for the supervisor's restart.
const linger = time.Second

// Singleton returns the Spec of a standby for the process called name. Start it, under a
// supervisor, on each node that may run that process. One standby at a time holds the
// name and starts spec(token); [Cluster.Named] finds the result.
//
// If the node loses its lease, the process is stopped with [ErrLeaseLost] and the standby
// goes on as one. If the process exits in any other way or fails to start, the name is
// freed for any standby, and this one exits with the same reason. Stopping or killing the
// standby does the same to the process, which the standby waits for.
//
// After the last standby has failed, callers wait a second for its restart, and then get
// [xtc.ErrNoProc].
func (c *Cluster) Singleton(name string, spec func(Token) proc.Spec) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		if err := c.checkSpec(p, checkName("name", name), spec == nil); err != nil {
			return nil, err
		}
		withdraw := c.offer(standbyKeys+name, proc.PID{})
		p.AtExit(func(reason error) {
			if reason == nil || errors.Is(reason, xtc.ErrShutdown) {
				withdraw()
			} else {
				time.AfterFunc(linger, withdraw)
			}
		})
		s := &standby{c, nameKeys + name, spec}
		return proc.Func(s.run), c.published(p, standbyKeys+name)
	})
}

// checkSpec says why p cannot serve as a standby or a host.
func (c *Cluster) checkSpec(p *proc.Proc, badName error, noSpec bool) error {
	switch {
	case noSpec:
		return invalid("nil function")
	case p.Loop() != c.loop:
		return invalid("started on a loop other than the one that joined")
	}
	return badName
}

type standby struct {
	c    *Cluster
	key  string
	spec func(Token) proc.Spec
}

func (s *standby) run(p *proc.Proc) error {
	for {
		lf, err := s.c.living(p)
		if err != nil { // after Leave, an exit would only make the supervisor try again
			<-p.Done()
			return nil
		}
		h, err := s.campaign(p, lf)
		if err == nil {
			err = s.serve(p, holder{lf, h, s.spec})
		}
		switch {
		case p.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, errLeft)):
			return nil
		case p.Err() != nil, lf.check() == nil:
			return err
		}
	}
}

// campaign tries for the name each time that it is free.
func (s *standby) campaign(p *proc.Proc, lf *life) (*hold, error) {
	c := s.c
	ctx, cancel := within(p, lf.holding)
	defer cancel()
	for lost := (takenError{}); ; {
		free := func() bool { return c.view.rev >= lost.rev && c.view.names[s.key].rev == 0 && lf.holds[s.key] == nil }
		if err := c.await(ctx, free); err != nil {
			return nil, err
		}
		h, err := lf.acquire(ctx, s.key)
		if !errors.As(err, &lost) {
			return h, err
		}
	}
}

// serve runs the process, and returns its exit reason.
func (s *standby) serve(p *proc.Proc, spec holder) error {
	pid, ref, err := p.StartMonitor(spec)
	if err != nil {
		return err
	}
	defer pid.Kill()
	defer context.AfterFunc(p, func() { pid.Stop(context.Cause(p)) })()
	for {
		m, err := p.RecvMatch(context.WithoutCancel(p), nil)
		if err != nil {
			return err
		}
		m.Release()
		if down, ok := m.Value.(proc.Down); ok && down.Ref == ref {
			return down.Reason
		}
	}
}
