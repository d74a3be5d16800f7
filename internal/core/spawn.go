package core

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/errs"
)

// The default bounds of a mailbox.
const (
	DefaultMailboxCap   = 4096
	DefaultMailboxBytes = 64 << 20
)

// A Server is the part of a process that serves calls. Package call knows more.
type Server any

// Options say how to start a process.
type Options struct {
	Loop                     *Loop
	Name                     string
	Link                     bool
	MailboxCap, MailboxBytes int
	Drain, DrainSet          bool
	Goroutine                bool
	Supervised               bool     // Shutdown leaves it to its starter
	Monitor                  *Monitor // attached before it runs
	Keeper                   *Proc    // who has reserved Name
	Role                     *Role
	Server                   Server
	Far                      *Far        // it is to be a front; given together with Server
	Born                     func(*Proc) // called before it runs
	Kind                     Kind        // given together with Server
	Mark                     int         // the depth at which HighWater is called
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

// A startup is the wait of Start for an Init. It is guarded by the new process's
// lock. Until it is ready, an exit is reported to the starter by Start alone.
type startup struct {
	starter   *Proc
	monitor   *Monitor
	waker     Waker
	abandoned bool
	result    error
	ready     atomic.Bool
}

// Spawn starts a process.
func Spawn(ctx context.Context, vocab Vocabulary, body Body, o *Options) (*Proc, error) {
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
	l.Enter("", nil)
	l.vocabOnce.Do(func() { l.vocab = vocab })

	p := &Proc{loop: l, ward: o.Supervised}
	p.task.Runner = (*onWorker)(p)
	p.box.SetLimits(cmp.Or(o.MailboxCap, DefaultMailboxCap), cmp.Or(o.MailboxBytes, DefaultMailboxBytes))
	run := runOptions{o.Goroutine || goroutinePerProc || l.driver != nil, o.Drain, o.DrainSet}
	p.adopt(body, run)
	_, setsUp := body.(Init)
	if setsUp {
		if err := ErrOf(ctx, parent); err != nil {
			return nil, err
		}
	}
	var s *startup
	if setsUp || o.Link || o.Name != "" || o.Monitor != nil || o.Server != nil || o.Born != nil || o.HighWater != nil {
		s = &startup{starter: parent}
		p.extras.Store(&extras{startup: s, server: o.Server, far: o.Far, kind: o.Kind, highWater: o.HighWater})
		if o.HighWater != nil {
			p.box.SetMark(o.Mark)
		}
	}
	if err := l.admit(p, parent); err != nil {
		return nil, err
	}
	if l.Observer() != nil {
		p.box.Watch()
	}
	if s != nil {
		if err := p.tie(s, o); err != nil {
			p.lock().reported = true // Start reports it
			p.unlock()
			p.exit(err)
			return nil, err
		}
		if setsUp {
			return p.await(ctx, s, body, run)
		}
		p.lock().startup = nil
		p.unlock()
	}
	if p.body != nil && !run.goroutine {
		p.activate(parent)
	} else {
		p.launch(body, run)
	}
	return p, nil
}

// adopt sets what follows from the kind of body. An Init is never drained.
func (p *Proc) adopt(body Body, o runOptions) {
	switch body := body.(type) {
	case Handler:
		p.body, p.drain = body, o.drain || !o.drainSet
	case Func:
		p.drain = o.drain
	}
}

func (p *Proc) launch(body Body, o runOptions) {
	r := p.loop.newRunner(p, nil)
	p.runner.Store(r)
	if d := p.loop.driver; d != nil {
		d.Enter("start", p)
		go d.Fork(p, func() { p.main(r, body, o) })()
	} else {
		go p.main(r, body, o)
	}
}

// tie makes the link, monitor and name that must exist before p runs.
func (p *Proc) tie(s *startup, o *Options) error {
	if o.Born != nil {
		o.Born(p)
	}
	if o.Link {
		if err := p.Link(s.starter); err != nil {
			return err
		}
	}
	if m := o.Monitor; m != nil {
		s.monitor = m
		m.Attach(p)
	}
	if o.Role != nil {
		p.Attach(o.Role)
	}
	if o.Name != "" {
		return p.loop.names.register(o.Name, p, o.Keeper)
	}
	return nil
}

// await runs an Init and waits until it is ready or has fully exited.
func (p *Proc) await(ctx context.Context, s *startup, body Body, o runOptions) (*Proc, error) {
	w := WaiterOf(ctx, s.starter, p.loop)
	defer w.Close()
	s.waker = w.Waker()
	w.Depend(&Edge{To: p})
	p.launch(body, o)
	for !s.ready.Load() {
		if p.is(gone) && !s.ready.Load() { // it may have got ready and exited since the first look
			return nil, s.result
		}
		if err := w.Park("the set-up"); err != nil {
			x := p.lock()
			s.abandoned = !s.ready.Load()
			x.reported = x.reported || s.abandoned
			p.unlock()
			if !s.abandoned {
				break
			}
			p.Kill()
			if p.role() != nil {
				_ = p.WaitUntil(context.WithoutCancel(ctx), p.loop.Deadline(KillGrace)) // its supervisor goes on from there
			} else {
				_ = p.Wait(context.WithoutCancel(ctx)) // fails only if the starter is killed too
			}
			return nil, err
		}
	}
	return p, nil
}

// ready ends the set-up, unless Start has given up on it.
func (p *Proc) ready(body Body, o runOptions) bool {
	x := p.lock()
	s := x.startup
	ok := !s.abandoned && !p.is(killed)
	if ok {
		p.adopt(body, o)
		x.startup = nil
		s.ready.Store(true)
	}
	p.unlock()
	s.waker.Wake()
	return ok
}

// Server returns what p was started with as Options.Server.
func (p *Proc) Server() Server {
	if x := p.extras.Load(); x != nil {
		return x.server
	}
	return nil
}
