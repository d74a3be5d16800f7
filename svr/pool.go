package svr

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Pool is a fixed list of servers behind one [proc.Addr]. It is not a process,
// so it adds no hop. Give it the names of supervised servers and it follows their
// restarts.
//
// A Pool resolves to its members in turn, passing over those that have exited or
// are being restarted; if all are, it waits for one.
type Pool struct {
	members []proc.Addr
	turn    atomic.Uint64
}

var errEmptyPool = fmt.Errorf("%w: the pool is empty", xtc.ErrNoProc)

// NewPool returns a pool of members.
func NewPool(members ...proc.Addr) *Pool { return &Pool{members: slices.Clone(members)} }

// Resolve picks the next member.
func (p *Pool) Resolve(ctx context.Context) (proc.PID, error) {
	member, err := (*inTurn)(p).Find(ctx)
	return pidOf(member), err
}

// LeastLoaded returns an address that resolves to the member with the fewest
// messages queued or in hand, and takes turns among equals.
func (p *Pool) LeastLoaded() proc.Addr { return (*leastLoaded)(p) }

// Key returns the member that serves key. The choice depends only on the key and
// the number of members, in every run and release, and holds while that member is
// restarted.
func (p *Pool) Key(key string) proc.Addr {
	if len(p.members) == 0 {
		return p
	}
	h := fnv.New64a()
	h.Write([]byte(key))
	// FNV's own low bits depend on few bits of the key.
	return p.member(h.Sum64() * 0x9e3779b97f4a7c15 >> 32)
}

func (p *Pool) member(i uint64) proc.Addr { return p.members[i%uint64(len(p.members))] }

// inTurn and leastLoaded are the two ways to pick, as a call.Address each.
type (
	inTurn      Pool
	leastLoaded Pool
)

func (a *inTurn) Loop() *core.Loop      { return nil }
func (a *leastLoaded) Loop() *core.Loop { return nil }
func (a *inTurn) Key() call.Key         { return call.Key{Scope: (*Pool)(a)} }
func (a *leastLoaded) Key() call.Key    { return call.Key{Scope: (*Pool)(a)} }

func (a *inTurn) Current() *core.Proc      { return (*Pool)(a).current(a.pick) }
func (a *leastLoaded) Current() *core.Proc { return (*Pool)(a).current(a.pick) }

func (a *inTurn) Find(ctx context.Context) (*core.Proc, error) { return (*Pool)(a).find(ctx, a.pick) }

func (a *leastLoaded) Find(ctx context.Context) (*core.Proc, error) {
	return (*Pool)(a).find(ctx, a.pick)
}

func (a *leastLoaded) Resolve(ctx context.Context) (proc.PID, error) {
	member, err := a.Find(ctx)
	return pidOf(member), err
}

// A lookup returns a member's process, if that takes mail. If ok is false the pick is off.
type lookup func(member proc.Addr) (p *core.Proc, ok bool)

func (a *inTurn) pick(look lookup) *core.Proc {
	p := (*Pool)(a)
	for range p.members {
		// A turn is spent on each member that is down, which keeps the rest even.
		if member, ok := look(p.member(p.turn.Add(1) - 1)); member != nil || !ok {
			return member
		}
	}
	return nil
}

func (a *leastLoaded) pick(look lookup) (best *core.Proc) {
	p := (*Pool)(a)
	least, first := math.MaxInt, p.turn.Add(1)-1
	for i := 0; i < len(p.members) && least > 0; i++ {
		member, ok := look(p.member(first + uint64(i)))
		if !ok {
			return nil
		}
		if member != nil {
			if n := member.Backlog(); n < least {
				best, least = member, n
			}
		}
	}
	return best
}

// current picks with no wait, unless it comes to a member that would need one.
func (p *Pool) current(pick func(lookup) *core.Proc) *core.Proc {
	turn := p.turn.Load()
	member := pick(lookUp)
	if member == nil {
		p.turn.Store(turn) // so that find comes to the same member
	}
	return member
}

func (p *Pool) find(ctx context.Context, pick func(lookup) *core.Proc) (*core.Proc, error) {
	look := func(m proc.Addr) (*core.Proc, bool) {
		member, ok := lookUp(m)
		if !ok {
			pid, _ := m.Resolve(ctx) // the error is reported below, if no other member will do
			member = accepting(procOf(pid))
		}
		return member, true
	}
	if member := pick(look); member != nil {
		return member, nil
	}
	for _, m := range p.members { // other callers may have taken the turns of those that are up
		if member, _ := look(m); member != nil {
			return member, nil
		}
	}
	err := errEmptyPool
	for _, m := range p.members {
		var pid proc.PID
		if m != nil {
			pid, err = m.Resolve(ctx)
		}
		if procOf(pid).Accepting() {
			return procOf(pid), nil
		}
		if ended := core.Err(ctx); ended != nil {
			return nil, ended
		}
	}
	return nil, cmp.Or(err, xtc.ErrNoProc)
}

// lookUp is a lookup that never waits. A name with no holder is down, and any other address
// that cannot tell at once must be resolved.
func lookUp(m proc.Addr) (p *core.Proc, ok bool) {
	t := targetOf(m)
	if t.Addr == nil {
		return accepting(t.Proc), true
	}
	_, isName := m.(interface{ IsName() })
	p = call.Current(t.Addr)
	return p, p != nil || isName
}

func accepting(p *core.Proc) *core.Proc {
	if p.Accepting() {
		return p
	}
	return nil
}
