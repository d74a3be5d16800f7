// Package panel keeps what other packages have added to a loop's live page.
package panel

import (
	"context"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// A Panel is a titled source of tables of type T, which package xtc declares.
type Panel[T any] struct {
	Title string
	Read  func(context.Context) ([]T, error)
}

type registry[T any] struct {
	mu     sync.Mutex
	panels []*Panel[T]
}

// Add lists p until remove is called or l has shut down.
func Add[T any](l *core.Loop, p *Panel[T]) (remove func()) {
	r, err := core.Local(l, func() (*registry[T], error) { return new(registry[T]), nil })
	if err != nil {
		return func() {}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.panels = append(r.panels, p)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.panels = slices.DeleteFunc(r.panels, func(q *Panel[T]) bool { return q == p })
	}
}

// All returns l's panels, oldest first.
func All[T any](l *core.Loop) []*Panel[T] {
	r, ok := core.FindLocal[*registry[T]](l)
	if !ok {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.panels)
}
