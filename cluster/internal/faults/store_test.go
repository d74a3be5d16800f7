//go:build linux && !race

package faults

import (
	"errors"
	"math"
	"sync"
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/goxtc/goxtc/cluster"
)

// A Store keeps counters, and refuses a token that is less than one it has seen. A holder
// reads its counter once and then only writes, so two holders would repeat a number.
type Store struct {
	unfenced bool

	mu      sync.Mutex
	values  map[string]int
	tokens  map[string]cluster.Token
	applied map[int64]bool // by operation
	refused int
	delay   *delay
}

// A delay holds up the next write of one key.
type delay struct {
	key          string
	held, resume chan struct{}
}

// An Access is a read or, if Op is set, a write.
type Access struct {
	Key   string
	Token cluster.Token
	Op    int64
	Value int
}

func newStore() *Store {
	return &Store{values: map[string]int{}, tokens: map[string]cluster.Token{}, applied: map[int64]bool{}}
}

func (s *Store) Do(a Access, value *int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.delay; d != nil && d.key == a.Key && a.Op != 0 {
		s.delay = nil
		s.mu.Unlock()
		close(d.held)
		<-d.resume
		s.mu.Lock()
	}
	if a.Token < s.tokens[a.Key] && !s.unfenced {
		s.refused++
		return errors.New("fenced off")
	}
	if s.tokens[a.Key] = a.Token; a.Op != 0 {
		s.values[a.Key], s.applied[a.Op] = a.Value, true
	}
	*value = s.values[a.Key]
	return nil
}

// linearizable checks the increments of one counter. One that got no answer took effect
// at some time after its call if the store applied it, and otherwise never.
func (s *Store) linearizable(calls []event) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var history []porcupine.Operation
	for _, e := range calls {
		switch {
		case e.Value != 0:
			history = append(history, porcupine.Operation{Call: e.Began, Return: e.At, Output: e.Value})
		case s.applied[e.ID]:
			history = append(history, porcupine.Operation{Call: e.Began, Return: math.MaxInt64, Output: 0})
		}
	}
	return porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, _, output any) (bool, any) {
			next := state.(int) + 1
			return output == 0 || output == next, next
		},
	}, history, longWait) == porcupine.Ok
}

// Without the fence, the check must fail.
func TestCheckSeesAStaleHolder(t *testing.T) {
	for _, unfenced := range []bool{false, true} {
		s := newStore()
		s.unfenced = unfenced
		var calls []event
		for i, a := range []Access{{Token: 1, Value: 1}, {Token: 2, Value: 2}, {Token: 1, Value: 2}} {
			a.Op = int64(i + 1)
			e := event{ID: a.Op, Began: 2 * a.Op, At: 2*a.Op + 1}
			_ = s.Do(a, &e.Value)
			calls = append(calls, e)
		}
		if s.linearizable(calls) == unfenced {
			t.Errorf("unfenced %v: wrong verdict", unfenced)
		}
	}
}
