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

func (s *set[T]) has(v T) bool {
	_, ok := s.more[v]
	return ok || s.first == v
}

func (s *set[T]) remove(v T) bool {
	if s.first == v {
		var none T
		s.first = none
		return true
	}
	_, ok := s.more[v]
	// A map never shrinks, so the set is rebuilt once most that were added have left.
	if delete(s.more, v); len(s.more) == 0 {
		s.more, s.seq = nil, 0
	} else if s.seq > 64+8*uint64(len(s.more)) {
		for _, v := range s.take() {
			s.add(v)
		}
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

// some returns the members if there are no more than n, and else any n of them.
func (s *set[T]) some(n int) (found []T) {
	if len(s.more) < n {
		return s.members()
	}
	for v := range s.more {
		if found = append(found, v); len(found) == n {
			break
		}
	}
	return found
}

// take empties s and returns its members.
func (s *set[T]) take() []T {
	all := s.members()
	*s = set[T]{}
	return all
}

// Shrink returns m, or a smaller copy if m has lost most of its peak size. A map
// never gives memory back by itself.
func Shrink[K comparable, V any](m map[K]V, peak *int) map[K]V {
	if *peak < 64 || len(m) > *peak/8 {
		return m
	}
	*peak = len(m)
	small := make(map[K]V, len(m))
	for k, v := range m { // maps.Clone would keep the size
		small[k] = v
	}
	return small
}
