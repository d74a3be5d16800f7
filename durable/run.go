package durable

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// stopGrace bounds an orderly stop, if no supervisor does.
const stopGrace = 20 * time.Second

var errShutdown = xtc.ErrShutdown

// A run is one start of a System.
type run struct {
	*System
	p       *core.Proc
	loop    *core.Loop
	storeID string
	session uint64
	seq     atomic.Uint64 // of the latest call

	clients, servers table
	loads            lane[*loading]
	commits          lane[*instance]
	uncommitted      atomic.Int64 // bytes
	backlogs         backlogs
	scanner          scanner

	lanes, hosts []*core.Proc
	scanning     *core.Proc

	stopping  atomic.Bool
	restartBy core.Deadline // zero unless it has failed; guarded by the System's lock
	lastLog   atomic.Int64  // of a failure of the store, in Unix seconds
}

func (r *run) init(p *proc.Proc) (proc.Body, error) {
	r.mu.Lock()
	taken := r.running
	r.running = true
	r.mu.Unlock()
	if taken {
		return nil, invalid("the System is running already")
	}
	r.p = (*core.Proc)(p)
	r.loop, r.storeID = r.p.Loop(), r.cfg.Store.ID()
	r.session, r.scanner.run = r.loop.Rand(), r
	r.backlogs.init(r.cfg.MaxBacklog)
	p.AtExit(r.stop)

	loader, err := r.startPart("loader", proc.Func(r.runLoader))
	if err != nil {
		return nil, err
	}
	committer, err := r.startPart("committer", proc.Func(r.runCommitter))
	if r.lanes = []*core.Proc{loader, committer}; err != nil {
		return nil, err
	}
	if err := r.host(); err != nil {
		return nil, err
	}
	if r.scanning, err = r.startPart("scanner", proc.Func(r.scanner.main)); err != nil {
		return nil, err
	}

	removePanel := p.Loop().AddPanel("Durable servers", r.tables)
	p.AtExit(func(error) { removePanel() })

	r.mu.Lock()
	r.run.Store(r)
	r.waiters.WakeAll()
	r.mu.Unlock()
	return proc.Func(watchParts), nil
}

// startPart starts a process that the run cannot do without.
func (r *run) startPart(name string, s proc.Spec) (*core.Proc, error) {
	pid, _, err := (*proc.Proc)(r.p).StartMonitor(s, r.child(name))
	return procOf(pid), err
}

func (r *run) child(name string) proc.Option {
	return func(o *core.Options) {
		o.Loop, o.Supervised, o.Role = r.loop, true, &core.Role{Supervisor: r.p, ID: name}
	}
}

func watchParts(p *proc.Proc) error {
	for {
		m, err := p.Recv()
		if err != nil {
			return err
		}
		if down, ok := m.Value.(proc.Down); ok {
			return fmt.Errorf("durable: a part of the System has exited: %w", exits.Foreign(&proc.ExitError{PID: down.PID, Reason: down.Reason}))
		}
		m.Release()
	}
}

// stop ends the run's processes. After a failure it kills them: the store has all that matters.
func (r *run) stop(reason error) {
	orderly := exits.ClassOf(reason).Orderly()
	r.mu.Lock()
	if !orderly && r.p.Supervised() {
		r.restartBy = r.loop.Deadline(restartWait)
	}
	r.stopping.Store(true)
	r.mu.Unlock()

	ctx, deadline := context.WithoutCancel(r.p.Context()), r.loop.Deadline(stopGrace)
	end := func(procs ...*core.Proc) {
		for _, p := range procs {
			if orderly {
				p.Stop(errShutdown)
			}
		}
		for _, p := range procs {
			if orderly = orderly && p.WaitUntil(ctx, deadline) == nil; !orderly {
				p.Kill()
			}
		}
	}
	// Until the last round, handlers that are finishing may call other servers.
	end(r.scanning)
	end(r.clients.all(false)...)
	end(slices.Concat(r.hosts, r.servers.all(false))...)
	end(slices.Concat(r.clients.all(true), r.servers.all(true))...)
	end(r.lanes...)

	r.mu.Lock()
	r.running = false
	r.mu.Unlock()
}

// runOf returns the run that p, which may be nil, is a server or client of, or nil.
func runOf(p *core.Proc) *run {
	switch s := call.ServerOf(p).(type) {
	case *server:
		return s.run
	case *client:
		return s.run
	}
	return nil
}

// client returns the process of id's client.
func (r *run) client(k *kind, id ID) (*core.Proc, error) {
	if p := r.clients.find(id); p != nil {
		return p, nil
	}
	p, err := startClient(r, k, id)
	if err != nil {
		return nil, err
	}
	return r.clients.add(id, p)
}

// locate returns the address of id's server.
func (r *run) locate(k *kind, id ID) (proc.Addr, error) {
	if !r.alone() && k != r.casts {
		return r.entity(id.Kind, serverPrefix+id.Key), nil
	}
	if p := r.servers.find(id); p != nil {
		return pidOf(p), nil
	}
	pid, err := serverSpec{r, k, id}.Start(context.Background(), r.child(id.String()))
	if err != nil {
		return nil, err
	}
	p, err := r.servers.add(id, procOf(pid))
	return pidOf(p), err
}

// wake has id look for work before it takes any later call from this node. If that fails, the
// scanner will wake it.
func (r *run) wake(id ID) {
	k := r.kinds[id.Kind]
	for tries := 0; k != nil && tries < 3 && (!r.stopping.Load() || !r.alone()); tries++ {
		if p, err := r.client(k, id); err != nil || p.Server().(*client).wake() {
			return
		}
	}
}

// storeTimeout ends a request to a store that has gone silent.
const storeTimeout = 30 * time.Second

// ask makes one request of the store, for the process p.
func (r *run) ask(p *proc.Proc, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(p, storeTimeout)
	defer cancel()
	err := f(ctx)
	r.loop.SimEnter("", nil)
	switch {
	case err == nil:
		return nil
	case p.Err() != nil:
		return errStopping
	}
	r.stats.errors.Add(1)
	if last, now := r.lastLog.Load(), time.Now().Unix(); now-last >= 10 && r.lastLog.CompareAndSwap(last, now) {
		p.Log().Error("durable store failed", "reason", err)
	}
	return storeError{err}
}

// askEach is ask for a request that has a result for each of n things.
func askEach[T any](r *run, p *proc.Proc, n int, f func(context.Context) ([]T, error)) (results []T, err error) {
	if n == 0 {
		return nil, nil
	}
	err = r.ask(p, func(ctx context.Context) (err error) {
		if results, err = f(ctx); err == nil && len(results) != n {
			err = fmt.Errorf("it gave %d results for %d requests", len(results), n)
		}
		return err
	})
	return results, err
}
