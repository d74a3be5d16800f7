package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
)

// A load is a stream of requests, as HTTP handlers would make them: from plain
// goroutines, to a random account, and each with a timeout of its own.
type load struct {
	callers   int
	tiers     int // how many accounts a request passes through, each in a tier of its own
	slowEvery int // one request in so many is slow; zero is none
}

func requests() []workload {
	byPID := func(name, about string, l load, goal float64) workload {
		return workload{
			name: name, about: about, unit: nanoseconds,
			entries: []entry{
				{name: goxtc, run: onLoop(l.servers)},
				{name: otp, erl: l.erl("requests")},
				{name: protoactor, run: onActors(l.actors)},
				{name: channels, run: l.inboxes},
			},
			targets: []target{faster(final, goxtc, goal, channels)},
		}
	}
	usual := load{callers: 64, tiers: 1}
	byKey := func(name, about, module string, run func(*proc.Proc, *round) error, goal float64) workload {
		return workload{
			name: name, about: about, unit: nanoseconds,
			entries: []entry{
				{name: goxtc, run: onLoop(run)},
				{name: otp, erl: usual.erl(module)},
				{name: channels, run: usual.registeredInboxes},
			},
			targets: []target{faster(final, goxtc, goal, channels)},
		}
	}
	return []workload{
		byPID("requests", "a call with a timeout, from one of 64 goroutines to one of 1,000 servers", usual, 1.4),
		byPID("one-caller", "the same from one goroutine", load{callers: 1, tiers: 1}, 1.4),
		byKey("by-name", "a request through a proc.Named that is made for it", "by_name", usual.namedServers, 1.2),
		byKey("on-demand", "a request through a sup.OnDemand that is made for it; all are running", "on_demand", usual.onDemandServers, 1),
		byPID("chain", "a request that passes through three servers", load{callers: 64, tiers: 3}, 1.2),
		byPID("blocking", "a request, where one in ten sleeps 200 µs in its handler", load{callers: 64, tiers: 1, slowEvery: 10}, 0.8),
	}
}

func (l load) erl(module string) string {
	return fmt.Sprintf("%s %d %d %d %d", module, accounts, l.callers, l.tiers, l.slowEvery)
}

// firstOfTier returns the index of a tier's first account.
func (l load) firstOfTier(tier int) int { return min(tier, l.tiers) * accounts / l.tiers }

// startTiers makes the accounts, and gives each the tier after its own.
func startTiers[T any](l load, start func(next []T) (T, error)) (all []T, err error) {
	all = make([]T, accounts)
	for tier := l.tiers - 1; tier >= 0; tier-- {
		next := all[l.firstOfTier(tier+1):l.firstOfTier(tier+2)]
		for i := l.firstOfTier(tier); i < l.firstOfTier(tier+1); i++ {
			if all[i], err = start(next); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
}

// drive times the requests, and checks that each tier has been given every deposit.
func (l load) drive(r *round, call func(account int, d deposit) (int, error)) error {
	sum := func() (total int, err error) {
		for i := range accounts {
			balance, err := call(i, deposit{})
			if err != nil {
				return 0, err
			}
			total += balance
		}
		return total, nil
	}
	if _, err := sum(); err != nil { // starts those that start on demand
		return err
	}
	each, front, done := max(1, r.n/l.callers), l.firstOfTier(1), make(chan error, l.callers)
	caller := func(id int) error {
		for i := range each {
			slow := l.slowEvery > 0 && (id+i)%l.slowEvery == 0
			balance, err := call(rand.IntN(front), deposit{Amount: 1, Slow: slow})
			if err != nil {
				return err
			}
			if balance < 1 {
				return fmt.Errorf("wrong balance after a deposit: %d", balance)
			}
		}
		return nil
	}
	r.start()
	for id := range l.callers {
		go func() { done <- caller(id) }()
	}
	if err := r.await(context.Background(), done, l.callers, each*l.callers); err != nil {
		return err
	}
	total, err := sum()
	if err != nil {
		return err
	}
	return check("total", total, each*l.callers*l.tiers)
}

func callWithTimeout(to proc.Addr, d deposit) (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return depositMethod.Call(ctx, to, d)
}

func (l load) servers(p *proc.Proc, r *round) error {
	pids, err := startTiers(l, func(next []proc.PID) (proc.PID, error) { return accountDef(next).Start(p) })
	if err != nil {
		return err
	}
	return l.drive(r, func(i int, d deposit) (int, error) { return callWithTimeout(pids[i], d) })
}

func accountNames() []string {
	names := make([]string, accounts)
	for i := range names {
		names[i] = "account/" + strconv.Itoa(i)
	}
	return names
}

func (l load) namedServers(p *proc.Proc, r *round) error {
	names, loop := accountNames(), p.Loop()
	for _, name := range names {
		if _, err := accountDef(nil).Start(p, proc.WithName(name)); err != nil {
			return err
		}
	}
	return l.drive(r, func(i int, d deposit) (int, error) { return callWithTimeout(proc.Named(loop, names[i]), d) })
}

func (l load) onDemandServers(p *proc.Proc, r *round) error {
	tree, err := sup.Tree{}.Start(p)
	if err != nil {
		return err
	}
	names, def := accountNames(), accountDef(nil)
	return l.drive(r, func(i int, d deposit) (int, error) { return callWithTimeout(sup.OnDemand(tree, names[i], def), d) })
}

func (l load) actors(root *actor.RootContext, r *round) error {
	pids, err := startTiers(l, func(next []*actor.PID) (*actor.PID, error) { return root.Spawn(accountProps(next)), nil })
	if err != nil {
		return err
	}
	return l.drive(r, func(i int, d deposit) (int, error) { return askActor(root, pids[i], &d) })
}

func (in inbox) callWithTimeout(d deposit) (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return in.call(ctx, d)
}

// An inbox has room for every caller, so that none waits to send.
func (l load) inboxes(r *round) error {
	all, err := startTiers(l, func(next []inbox) (inbox, error) { return startInbox(l.callers, next), nil })
	if err != nil {
		return err
	}
	defer closeAll(all)
	return l.drive(r, func(i int, d deposit) (int, error) { return all[i].callWithTimeout(d) })
}

// A registry finds an inbox by its name, and starts it if there is none.
type registry struct {
	capacity int
	mu       sync.RWMutex
	byName   map[string]inbox
}

func (g *registry) get(name string) inbox {
	g.mu.RLock()
	in := g.byName[name]
	g.mu.RUnlock()
	if in != nil {
		return in
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byName[name] == nil {
		g.byName[name] = startInbox(g.capacity, nil)
	}
	return g.byName[name]
}

func (l load) registeredInboxes(r *round) error {
	names, g := accountNames(), registry{capacity: l.callers, byName: map[string]inbox{}}
	defer func() {
		for _, in := range g.byName {
			close(in)
		}
	}()
	return l.drive(r, func(i int, d deposit) (int, error) { return g.get(names[i]).callWithTimeout(d) })
}
