package main

import (
	"maps"
	"slices"
	"strings"
)

// A state is what is known on some paths through a function.
type state struct {
	dead  map[place]bool    // hold what the call under study consumed
	same  map[[2]place]bool // share their memory; kept both ways round
	facts map[string]bool   // the values of conditions, by their text

	// lost means that the call's outcome went where it cannot be followed. Later
	// code may run only if the call failed, so the path is given up.
	lost bool
}

// The facts that are not conditions of the program. A place follows each.
const (
	outcomeFact = "outcome" // holds the result of the call, which succeeded
	emptyFact   = "empty"   // is the zero Buf, which cannot be consumed
)

func newState() *state {
	return &state{dead: map[place]bool{}, same: map[[2]place]bool{}, facts: map[string]bool{}}
}

func (s *state) clone() *state {
	return &state{maps.Clone(s.dead), maps.Clone(s.same), maps.Clone(s.facts), s.lost}
}

func (s *state) is(fact string, p place) bool { return s.facts[fact+string(p)] }

func (s *state) set(fact string, p place) {
	if p != "" {
		s.facts[fact+string(p)] = true
	}
}

// aliases returns p and the places that share its memory.
func (s *state) aliases(p place) []place {
	if p == "" {
		return nil
	}
	all := []place{p}
	for pair := range s.same {
		if pair[0] == p {
			all = append(all, pair[1])
		}
	}
	return all
}

// forget drops all that is known of p and the places inside it.
func (s *state) forget(p place) {
	maps.DeleteFunc(s.dead, func(q place, _ bool) bool { return p.in(string(q)) })
	maps.DeleteFunc(s.same, func(q [2]place, _ bool) bool { return p.in(string(q[0])) || p.in(string(q[1])) })
	maps.DeleteFunc(s.facts, func(text string, _ bool) bool { return p.in(text) })
}

// yield lets other code run, which may revive any shared place. Conditions are
// taken to hold still, since that errs towards silence.
func (s *state) yield() {
	facts := s.facts
	s.facts = nil
	s.forget(shared)
	s.facts = facts
}

// meet keeps what o knows too, and reports whether s changed.
func (s *state) meet(o *state) bool {
	before := len(s.dead) + len(s.same) + len(s.facts)
	intersect(s.dead, o.dead)
	intersect(s.same, o.same)
	intersect(s.facts, o.facts)
	return len(s.dead)+len(s.same)+len(s.facts) != before
}

func intersect[K comparable](a, b map[K]bool) {
	maps.DeleteFunc(a, func(k K, v bool) bool {
		w, ok := b[k]
		return !ok || v != w
	})
}

// key is equal for states that may be merged: those with the same dead places
// and, if exact, the same aliases.
func (s *state) key(exact bool) string {
	var parts []string
	for p := range s.dead {
		parts = append(parts, string(p))
	}
	if exact {
		for pair := range s.same {
			parts = append(parts, string(pair[0]+"="+pair[1]))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}
