// Package memory is a [durable.Store] for tests. It keeps nothing beyond its program, works under
// package sim, and can fail and dawdle as a database does.
//
// To test a restart, stop a System and start another on the same Store.
package memory

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/goxtc/goxtc/proc"
)

// ErrFault is the error of a request that [Faults] have failed.
var ErrFault = errors.New("memory: injected fault")

// Faults say how a Store misbehaves. The zero Faults are none.
type Faults struct {
	// Seed decides every choice. Under sim, take it from sim.Rand.
	Seed uint64

	// Refuse is the share of requests that fail with no effect. At 1 the store is down.
	Refuse float64

	// LoseAnswer is the share of requests that have their effect and then fail, as when a
	// connection breaks between a commit and its answer.
	LoseAnswer float64

	// Delay is the longest that a request takes before its effect, and again after it.
	Delay time.Duration

	_ struct{}
}

// A Store is a [durable.Store].
type Store struct {
	id string

	mu     sync.Mutex
	faults Faults
	random *rand.Rand
	tables
}

// New returns an empty Store with no faults.
func New() *Store {
	return &Store{id: fmt.Sprintf("memory:%016x", rand.Uint64()), tables: newTables()}
}

// ID is [durable.Store]'s.
func (s *Store) ID() string { return s.id }

// SetFaults applies to the requests that begin from now on.
func (s *Store) SetFaults(f Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults, s.random = f, rand.New(rand.NewPCG(f.Seed, 0x9e3779b97f4a7c15))
}

// A fate is what the faults hold for one request.
type fate struct {
	before, after time.Duration
	refused, lost bool
}

func (s *Store) draw() (x fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f, r := s.faults, s.random; r != nil {
		x.refused, x.lost = r.Float64() < f.Refuse, r.Float64() < f.LoseAnswer
		x.before, x.after = time.Duration(r.Float64()*float64(f.Delay)), time.Duration(r.Float64()*float64(f.Delay))
	}
	return x
}

// do makes f one request.
func do[T any](ctx context.Context, s *Store, f func() T) (none T, err error) {
	x := s.draw()
	if err := sleep(ctx, x.before); err != nil {
		return none, err
	}
	if x.refused {
		return none, ErrFault
	}
	s.mu.Lock()
	result := f()
	s.mu.Unlock()
	if err := sleep(ctx, x.after); err != nil {
		return none, err
	}
	if x.lost {
		return none, ErrFault
	}
	return result, nil
}

// sleep goes through the calling process, if there is one, so that a simulation can replay it.
func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	if p := proc.From(ctx); p != nil {
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= d {
			return errors.Join(p.Sleep(time.Until(deadline)), context.DeadlineExceeded)
		}
		return errors.Join(p.Sleep(d), ctx.Err())
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
