package sim_test

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

func child(r *rand.Rand, name string, spec proc.Spec) sup.Child {
	c := sup.Child{Name: name, Spec: spec, Options: []proc.Option{proc.WithMailboxCap(1 + r.IntN(2))}}
	if _, nested := spec.(sup.Tree); !nested {
		c.Shutdown = oneOf(r, 0, time.Millisecond)
	}
	return c
}

// tree returns one that does not give up, with any strategy.
func tree(r *rand.Rand, children ...sup.Child) sup.Tree {
	backoff := oneOf(r, 0, time.Millisecond)
	return sup.Tree{
		Strategy:    oneOf(r, sup.OneForOne, sup.OneForAll, sup.RestForOne),
		MaxRestarts: 1000,
		MinBackoff:  backoff,
		MaxBackoff:  4 * backoff,
		Children:    children,
	}
}

// start tries until a start has outrun the faults. One that fails must leave nothing
// behind, or the next would overlap it.
func (l *ledger) start(p *proc.Proc, t sup.Tree) proc.PID {
	for {
		pid, err := t.Start(p)
		if err == nil {
			return pid
		}
		if errors.Is(err, xtc.ErrInvalid) || l.calm || p.Err() != nil {
			l.t.Fatal(err)
		}
		l.saw("failed start", err)
	}
}

// nested starts a tree with an inner one that soon gives up, and a process that adds,
// stops and restarts children there.
func (l *ledger) nested(p *proc.Proc) (s *service, admin proc.PID) {
	r := sim.Rand(p)
	inner := tree(r, child(r, "server", server(l, "server", 0)), child(r, "spare", receiver(l, "spare")))
	inner.MaxRestarts = oneOf(r, sup.NoRestarts, 1, 1000)
	s = l.serve(p, tree(r, child(r, "inner", inner), child(r, "gate", gate(l, "gate"))), "server", "gate", "lazy")
	return s, l.spawn(p, 1, func(p *proc.Proc, _ byte, r *rand.Rand) {
		to := proc.Named(p.Loop(), "inner")
		for range 4 {
			ctx, cancel := patience(p, r)
			switch pause(r); r.IntN(4) {
			case 0:
				if sup.StopChild(ctx, to, oneOf(r, "spare", "extra", "lazy")) == nil {
					l.saw("stopped")
				}
			case 1:
				pid, err := sup.RestartChild(ctx, to, "spare")
				l.saw("restarted by hand", pid, err)
			default:
				c := child(r, "extra", server(l, "extra", 0))
				c.Restart = oneOf(r, sup.Permanent, sup.Transient, sup.Temporary)
				if pid, err := sup.StartChild(ctx, to, c); err == nil {
					l.saw("dynamic", pid)
				}
			}
			cancel()
		}
	})[0]
}

// treeScenario kills trees as well as their children, under load.
func treeScenario(p *proc.Proc, l *ledger) {
	s, admin := l.nested(p)
	l.wait(p, append(l.callers(p, s, 2), admin)...)
	if _, ok := l.holders["lazy"]; ok {
		l.saw("on demand")
	}
	l.recovers(p, s)
}

// shutdownScenario shuts the loop down in the midst of that. The simulation then looks
// for processes, goroutines and Bufs that are left.
func shutdownScenario(p *proc.Proc, l *ledger) {
	s, _ := l.nested(p)
	l.callers(p, s, 2)
	r := sim.Rand(p)
	l.ok(p.Sleep(tick(r) + tick(r)))
}
