package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/timerq"
	"github.com/goxtc/goxtc/internal/waits"
)

// The default bounds of a mailbox.
const (
	DefaultMailboxCap   = 4096
	DefaultMailboxBytes = 64 << 20
)

// A Role is a process's place under the one that answers for it, for logs and snapshots.
type Role struct {
	Supervisor *Proc
	ID         string
	Restarts   int
}

// Role returns nil unless p has a supervisor.
func (p *Proc) Role() *Role {
	if x := p.extras.Load(); x != nil {
		return x.role
	}
	return nil
}

// Options say how to start a process.
type Options struct {
	Loop                     *Loop
	Name                     string
	Link                     bool
	MailboxCap, MailboxBytes int
	Drain, DrainSet          bool
	Goroutine                bool
	Supervised               bool          // Shutdown leaves it to its starter
	KillWait                 time.Duration // if not zero, how long a Start that gives up waits for the exit
	Monitor                  *Monitor      // attached before it runs
	ReservedBy               *Proc         // who has reserved Name
	Role                     *Role
	Server                   Server
	Inline                   bool         // see Proc.Request
	Gated                    bool         // the Server is a call.Gate
	Postpones                bool         // the Server is a Postponer
	Kind                     string       // for snapshots, if its body and Server do not tell
	Remote                   *RemoteState // it is to be a forwarder
	BeforeRun                func(*Proc)  // called before it runs
	Mark                     int          // the depth at which HighWater is called
	HighWater                func(*Proc)
	Err                      error // an option was invalid
}

// NewOptions applies opts to the defaults.
func NewOptions[O ~func(*Options)](opts []O) Options {
	if len(opts) == 0 {
		return Options{}
	}
	o := new(Options)
	for _, opt := range opts {
		if opt != nil {
			opt(o)
		}
	}
	return *o
}

// runOptions are those that depend on which body an Init returns.
type runOptions struct{ goroutine, drain, drainSet bool }

// A startup is the wait of Start for an Init. It is guarded by the new process's lock.
// Until the Init has succeeded, an exit is reported to the starter by Start alone.
type startup struct {
	starter   *Proc
	monitor   *Monitor
	waker     Waker
	abandoned bool
	result    error
}

// Spawn starts a process.
func Spawn(ctx context.Context, body Body, o *Options) (*Proc, error) {
	parent, l := From(ctx), o.Loop
	if l == nil && parent != nil {
		l = parent.loop
	}
	switch {
	case o.Err != nil:
		return nil, o.Err
	case l == nil:
		return nil, fmt.Errorf("%w: no loop: start from a process, or use WithLoop", errs.Invalid)
	case o.Link && parent == nil:
		return nil, fmt.Errorf("%w: WithLink outside a process", errs.Invalid)
	}
	l.SimEnter("", nil)

	p := l.newProc(o)
	run := runOptions{o.Goroutine || GoroutinePerProc || l.simulator != nil, o.Drain, o.DrainSet}
	p.setBody(body, run)
	_, setsUp := body.(Init)
	if setsUp {
		if err := ErrOf(ctx, parent); err != nil {
			return nil, err
		}
		p.flags.Store(starting)
	}
	if err := l.add(p, parent); err != nil {
		return nil, err
	}
	if err := p.connect(parent, o); err != nil {
		x := p.lock()
		x.failedStart, x.reported = &startup{starter: parent, monitor: o.Monitor}, true // Start reports it
		p.unlock()
		p.runner.Store(l.callingRunnerFor(p))
		p.exit(err)
		return nil, err
	}
	if l.hooked() {
		p.onSpawn(parent)
	}
	switch {
	case setsUp:
		return p.awaitInit(ctx, parent, body, run, o)
	case p.body != nil && !run.goroutine:
		p.release(parent)
	default:
		p.launch(l.newRunner(p, nil), body, run)
	}
	return p, nil
}

func (l *Loop) newProc(o *Options) *Proc {
	p := &Proc{loop: l, supervised: o.Supervised, inline: o.Inline, gated: o.Gated, server: o.Server}
	p.task.Runner = (*asTask)(p)
	p.box.SetLimits(cmp.Or(o.MailboxCap, DefaultMailboxCap), cmp.Or(o.MailboxBytes, DefaultMailboxBytes))
	if o.Role != nil || o.Postpones || o.Kind != "" || o.Remote != nil || o.HighWater != nil {
		p.extras.Store(&extras{role: o.Role, postpones: o.Postpones, kind: o.Kind, remote: o.Remote, highWater: o.HighWater})
	}
	if o.Remote != nil {
		o.Remote.proc = p
	}
	if o.HighWater != nil {
		p.box.SetMark(o.Mark)
	}
	return p
}

// callingRunnerFor returns a runner that makes the calling goroutine p's.
func (l *Loop) callingRunnerFor(p *Proc) *runner {
	r := l.newRunner(p, nil)
	r.id.Store(gid.ID())
	return r
}

// setBody sets what follows from the kind of body. An Init is never drained.
func (p *Proc) setBody(body Body, o runOptions) {
	switch body := body.(type) {
	case Handler:
		p.body, p.drain = body, o.drain || !o.drainSet
	case Func:
		p.drain = o.drain
	}
}

func (p *Proc) launch(r *runner, body Body, o runOptions) {
	r.body, r.options = body, o
	p.runner.Store(r)
	if d := p.loop.simulator; d != nil {
		d.SimEnter("", p)
		go d.SimGo(p, r.main)()
	} else {
		go r.main()
	}
}

// connect makes the link, monitor and name that must exist before p runs.
func (p *Proc) connect(parent *Proc, o *Options) error {
	if o.BeforeRun != nil {
		o.BeforeRun(p)
	}
	if o.Link {
		if err := p.Link(parent); err != nil {
			return err
		}
	}
	if o.Monitor != nil {
		o.Monitor.Attach(p)
	}
	if o.Name != "" {
		return p.loop.names.register(o.Name, p, o.ReservedBy)
	}
	return nil
}

// awaitInit runs an Init and waits until it has succeeded, or p has fully exited. The error
// is p's, and must not pass for the starter's own wish to end.
func (p *Proc) awaitInit(ctx context.Context, parent *Proc, body Body, run runOptions, o *Options) (*Proc, error) {
	w := WaiterOf(ctx, parent, p.loop)
	both := new(struct { // small garbage would leave holes among the memory of idle servers
		runner
		s startup
	})
	r, s := &both.runner, &both.s
	s.starter, s.monitor, s.waker = parent, o.Monitor, w.Waker()
	r.current, r.startup, r.waker.Quick = p, s, p.loop.quick
	w.Depend(p, waits.Never)
	p.launch(r, body, run)
	var ended error
	for ended == nil && p.is(starting) && !p.Gone() {
		ended = w.Park("the set-up")
	}
	w.Close()

	p.box.Lock()
	failed, abandoned := p.is(starting), p.is(starting) && !p.Gone()
	s.abandoned = abandoned
	p.box.Unlock()
	switch {
	case !failed:
		return p, nil
	case !abandoned:
		return nil, exits.Foreign(s.result)
	}
	p.Kill()
	_ = p.WaitUntil(context.WithoutCancel(ctx), p.loop.Deadline(cmp.Or(o.KillWait, timerq.Never))) // fails too if the starter is killed
	return nil, ended
}

// ready ends the set-up, unless Start has given up on it.
func (r *runner) ready(body Body, o runOptions) bool {
	p := r.current
	s := r.startup
	p.box.Lock()
	ok := !s.abandoned && !p.is(killed)
	if ok {
		p.setBody(body, o)
		p.flags.And(^uint32(starting))
		r.startup = nil
	}
	p.box.Unlock()
	s.waker.Wake()
	return ok
}

// Supervised reports whether p was started with Options.Supervised.
func (p *Proc) Supervised() bool { return p.supervised }

// StartedAs reports whether p was started with kind as Options.Kind.
func (p *Proc) StartedAs(kind string) bool {
	x := p.extras.Load()
	return x != nil && x.kind == kind
}

// Gated reports whether p, which may be nil, was started with Options.Gated.
func (p *Proc) Gated() bool { return p != nil && p.gated }
