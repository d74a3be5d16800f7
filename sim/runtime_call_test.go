package sim_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var (
	echo      = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
	echoLater = svr.NewMethod[xtc.Buf, xtc.Buf]("echo later")

	errCrash = errors.New("crash")
)

// An answer is a deferred reply that waits for its timer.
type answer struct {
	reply svr.Reply[xtc.Buf]
	job   job
}

func (l *ledger) answer(a answer) {
	if b := a.job.buf(); a.reply.Send(b, nil) != nil {
		l.takeBack(b, a.job)
		l.saw("late reply", a.job)
	}
}

// server echoes jobs, at once or later. Until the calm it may crash, in its Init too.
func server(l *ledger, name string, idle time.Duration) proc.Spec {
	return svr.Def[*rand.Rand]{
		Idle: idle,
		Init: func(p *proc.Proc) (*rand.Rand, error) {
			r := sim.Rand(p)
			if l.hold(p, name, r); !l.calm && r.IntN(20) == 0 {
				return nil, errCrash
			} else if r.IntN(4) == 0 {
				return r, p.Sleep(tick(r))
			}
			return r, nil
		},
		Routes: []svr.Route[*rand.Rand]{
			svr.Handle(echo, func(r *rand.Rand, ctx context.Context, b xtc.Buf) (xtc.Buf, error) {
				if l.handleInOrder(name, jobIn(b)); !l.calm && r.IntN(8) == 0 {
					return b, svr.Stop(oneOf(r, nil, errCrash))
				}
				select {
				case <-ctx.Done():
				case <-time.After(tick(r)):
				}
				return b, nil
			}),
			svr.HandleDeferred(echoLater, func(r *rand.Rand, ctx context.Context, b xtc.Buf, reply svr.Reply[xtc.Buf]) error {
				defer b.Release()
				l.handleInOrder(name, jobIn(b))
				proc.From(ctx).After(tick(r), answer{reply, jobIn(b)})
				return nil
			}),
		},
		Info: func(_ *rand.Rand, _ *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if a, ok := m.Value.(answer); ok {
				l.answer(a)
			} else {
				l.handleInOrder(name, jobIn(m.Buf))
			}
			return nil
		},
	}
}

// gate is a state machine that closes after some jobs, and postpones the next until it opens.
func gate(l *ledger, name string) proc.Spec {
	type machine = fsm.Machine[bool, *rand.Rand]
	return fsm.Def[bool, *rand.Rand]{
		Init: func(m *machine) (bool, *rand.Rand, error) {
			r := sim.Rand(m.Proc())
			l.hold(m.Proc(), name, r)
			return true, r, nil
		},
		Handle: func(m *machine, ev fsm.Event) error {
			b, reply, asked := fsm.Match(ev, echo)
			if !asked {
				b = ev.Msg.Buf
			}
			defer b.Release()
			switch open := m.State(); {
			case ev.Kind == fsm.StateTimeout:
				m.Goto(true)
			case !open:
				m.Postpone()
				l.saw("postponed")
			default:
				if l.handleInOrder(name, jobIn(b)); asked {
					l.answer(answer{reply, jobIn(b)})
				}
				m.Goto(false)
				m.SetStateTimeout(tick(m.Data))
			}
			return nil
		},
	}
}

// called checks the outcome of a call that was given req.
func (l *ledger) called(name string, j job, req, resp xtc.Buf, err error) {
	d := delivery{name, j}
	e, ok := errors.AsType[*svr.CallError](err)
	switch {
	case err == nil:
		l.require(l.handled[d], "%v was answered and never ran", d)
		l.takeBack(resp, j)
		l.saw("answered", d)
	case !ok:
		l.t.Errorf("%v failed with %v, which is no CallError", d, err)
	case e.Started:
		l.saw("cut short", d, err)
	default:
		l.sent(name, j, err)
		l.takeBack(req, j)
		l.saw("unstarted")
	}
}

// call makes one call in one of the ways that there are, and waits for its end.
func (l *ledger) call(p *proc.Proc, r *rand.Rand, name string, to proc.Addr, j job) (err error) {
	method, req := oneOf(r, echo, echoLater), j.buf()
	if name == "gate" {
		method = echo
	}
	var ctx context.Context = p
	if !l.calm {
		var cancel func()
		ctx, cancel = patience(p, r)
		defer cancel()
	}
	var resp xtc.Buf
	switch pause(r); r.IntN(4) {
	case 0:
		f := method.Go(ctx, to, req)
		pause(r)
		resp, err = f.Wait(ctx)
	case 1:
		f := method.Go(ctx, to, req)
		pause(r)
		f.Then(p, func(resp xtc.Buf, result error) error {
			l.called(name, j, req, resp, result)
			l.saw("then")
			err = result
			p.After(0, j)
			return nil
		})
		if _, stopped := p.Recv(); stopped != nil {
			return stopped
		}
		return err
	default:
		resp, err = method.Call(ctx, to, req)
	}
	l.called(name, j, req, resp, err)
	return err
}

// A service is servers under a tree, with their addresses.
type service struct {
	spec  sup.Tree
	top   proc.PID
	names []string
	addrs map[string]proc.Addr
}

// serve starts spec. Of the names, "lazy" is started on demand under the tree "inner".
func (l *ledger) serve(p *proc.Proc, spec sup.Tree, names ...string) *service {
	s := &service{spec, l.start(p, spec), names, map[string]proc.Addr{}}
	for _, name := range names {
		if s.addrs[name] = proc.Named(p.Loop(), name); name == "lazy" {
			s.addrs[name] = sup.OnDemand(proc.Named(p.Loop(), "inner"), name, server(l, name, time.Millisecond))
		}
	}
	return s
}

func (l *ledger) callers(p *proc.Proc, s *service, n int) []proc.PID {
	return l.spawn(p, n, func(p *proc.Proc, id byte, r *rand.Rand) {
		for seq := byte(0); seq < 4 && p.Err() == nil; seq++ {
			name := oneOf(r, s.names...)
			_ = l.call(p, r, name, s.addrs[name], job{id, seq}) // the ledger has it
		}
	})
}

// recovers checks that every server answers once the faults are over.
func (l *ledger) recovers(p *proc.Proc, s *service) {
	l.recover(p)
	if _, err := sup.Children(p, s.top); err != nil {
		l.require(errors.Is(err, xtc.ErrNoProc) && p.Loop().Stats().Procs == 1, "%d processes outlive their tree: %v", p.Loop().Stats().Procs-1, err)
		l.saw("top lost")
		s.top = l.start(p, s.spec)
	}
	r := sim.Rand(p)
	for _, name := range s.names {
		l.ok(l.call(p, r, name, s.addrs[name], job{sender: 9}))
	}
	l.finish(p, s.top)
}

// callScenario calls servers by name while they crash and are replaced.
func callScenario(p *proc.Proc, l *ledger) {
	r := sim.Rand(p)
	s := l.serve(p, tree(r, child(r, "server", server(l, "server", 0)), child(r, "gate", gate(l, "gate"))), "server", "gate")
	l.wait(p, l.callers(p, s, 3)...)
	l.recovers(p, s)
}
