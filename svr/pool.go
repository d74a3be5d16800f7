package svr

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"sync/atomic"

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
	for range p.members {
		// A turn is spent on each member that is down, which keeps the rest even.
		if pid, ok := ready(ctx, p.member(p.turn.Add(1)-1)); ok {
			return pid, nil
		}
	}
	return p.await(ctx)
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

// await is for when no member seemed ready.
func (p *Pool) await(ctx context.Context) (proc.PID, error) {
	err := errEmptyPool
	for _, m := range p.members {
		if pid, ok := ready(ctx, m); ok {
			return pid, nil
		}
	}
	for _, m := range p.members {
		var pid proc.PID
		if m != nil {
			pid, err = m.Resolve(ctx)
		}
		if core.PID(pid).Proc().Accepting() {
			return pid, nil
		}
		if ended := core.Err(ctx); ended != nil {
			return proc.PID{}, ended
		}
	}
	if err == nil {
		err = xtc.ErrNoProc
	}
	return proc.PID{}, err
}

// ready resolves m, without waiting if it is a name.
func ready(ctx context.Context, m proc.Addr) (pid proc.PID, ok bool) {
	switch m := m.(type) {
	case nil:
	case interface{ Holder() proc.PID }:
		pid = m.Holder()
	default:
		pid, _ = m.Resolve(ctx) // await reports the error, if no other member will do
	}
	return pid, core.PID(pid).Proc().Accepting()
}

type leastLoaded Pool

func (l *leastLoaded) Resolve(ctx context.Context) (proc.PID, error) {
	p := (*Pool)(l)
	best, least, first := proc.PID{}, math.MaxInt, p.turn.Add(1)-1
	for i := 0; i < len(p.members) && least > 0; i++ {
		if pid, ok := ready(ctx, p.member(first+uint64(i))); ok {
			if n := core.PID(pid).Proc().Backlog(); n < least {
				best, least = pid, n
			}
		}
	}
	if least == math.MaxInt {
		return p.await(ctx)
	}
	return best, nil
}
