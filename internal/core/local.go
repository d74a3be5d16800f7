package core

import (
	"reflect"
	"sync"

	"github.com/goxtc/goxtc/internal/errs"
)

// locals is what other packages keep per loop, in place of global state.
type locals struct {
	values  sync.Map // by reflect.Type
	mu      sync.Mutex
	closers []interface{ Close() }
	closed  bool
}

// Local returns l's one value of type T, calling create the first time. If T has
// a Close method, that is called after the loop's last process has exited.
func Local[T any](l *Loop, create func() (T, error)) (T, error) {
	s, key := &l.locals, reflect.TypeFor[T]()
	if v, ok := s.values.Load(key); ok {
		return v.(T), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if v, ok := s.values.Load(key); ok {
		return v.(T), nil
	}
	if s.closed {
		var none T
		return none, errs.Closed
	}
	v, err := create()
	if err == nil {
		s.values.Store(key, v)
		if c, ok := any(v).(interface{ Close() }); ok {
			s.closers = append(s.closers, c)
		}
	}
	return v, err
}

func (s *locals) close() {
	s.mu.Lock()
	s.closed = true
	s.values.Clear()
	closers := s.closers
	s.closers = nil
	s.mu.Unlock()
	for _, c := range closers {
		c.Close()
	}
}
