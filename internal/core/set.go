package core

import (
	"cmp"
	"maps"
	"slices"
)

// A set remembers the order of insertion, so that what is done for each member
// happens in the same order on every run. One member needs no allocation.
type set[T comparable] struct {
	first T
	more  map[T]uint64
	seq   uint64
}

func (s *set[T]) add(v T) {
	var none T
	switch _, ok := s.more[v]; {
	case ok || s.first == v:
	case s.first == none && len(s.more) == 0:
		s.first = v
	default:
		if s.more == nil {
			s.more = make(map[T]uint64)
		}
		s.seq++
		s.more[v] = s.seq
	}
}

func (s *set[T]) remove(v T) bool {
	if s.first == v {
		var none T
		s.first = none
		return true
	}
	_, ok := s.more[v]
	if delete(s.more, v); len(s.more) == 0 {
		s.more = nil // a map never shrinks
	}
	return ok
}

func (s *set[T]) members() []T {
	var none T
	all := slices.SortedFunc(maps.Keys(s.more), func(a, b T) int { return cmp.Compare(s.more[a], s.more[b]) })
	if s.first != none {
		all = slices.Insert(all, 0, s.first)
	}
	return all
}

// take empties s and returns its members.
func (s *set[T]) take() []T {
	all := s.members()
	*s = set[T]{}
	return all
}
