package node

import (
	"runtime"
	"sync"
	"weak"

	"github.com/goxtc/goxtc/internal/core"
)

// A weakMap gives one value for each key, for as long as anybody holds that value.
// It must not be part of anything that keeps a value alive.
type weakMap[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]weak.Pointer[V]
	peak   int
	strong bool
	kept   []*V
}

func newWeakMap[K comparable, V any](strong bool) *weakMap[K, V] {
	return &weakMap[K, V]{values: map[K]weak.Pointer[V]{}, strong: strong}
}

func (m *weakMap[K, V]) find(k K) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[k].Value()
}

func (m *weakMap[K, V]) get(k K, create func() *V) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.values[k].Value()
	if v != nil {
		return v
	}
	v = create()
	m.values[k] = weak.Make(v)
	m.peak = max(m.peak, len(m.values))
	if m.strong {
		m.kept = append(m.kept, v)
	} else {
		runtime.AddCleanup(v, m.forget, k)
	}
	return v
}

func (m *weakMap[K, V]) forget(k K) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values[k].Value() == nil {
		delete(m.values, k)
		m.values = core.Shrink(m.values, &m.peak)
	}
}
