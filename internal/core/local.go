package core

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/errs"
)

// locals is what other packages keep per loop, in place of global state.
type locals struct {
	values atomic.Pointer[[]any] // few, and each of another type
	mu     sync.Mutex
	closed bool
}

// FindLocal returns l's value of the concrete type T, if Local has made one.
func FindLocal[T any](l *Loop) (v T, ok bool) {
	if values := l.locals.values.Load(); values != nil {
		for _, value := range *values {
			if v, ok = value.(T); ok {
				break
			}
		}
	}
	return v, ok
}

// Local returns l's one value of type T, calling create the first time. If T has
// a Close method, that is called after the loop's last process has exited.
func Local[T any](l *Loop, create func() (T, error)) (T, error) {
	if v, ok := FindLocal[T](l); ok {
		return v, nil
	}
	s := &l.locals
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := FindLocal[T](l)
	switch {
	case ok:
		return v, nil
	case s.closed:
		return v, errs.Closed
	}
	v, err := create()
	if err == nil {
		s.values.Store(new(append(slices.Clip(s.all()), v)))
	}
	return v, err
}

func (s *locals) all() []any {
	if values := s.values.Load(); values != nil {
		return *values
	}
	return nil
}

func (s *locals) close() {
	s.mu.Lock()
	s.closed = true
	values := s.all()
	s.values.Store(nil)
	s.mu.Unlock()
	for _, v := range values {
		if c, ok := v.(interface{ Close() }); ok {
			c.Close()
		}
	}
}
