package store

import (
	"context"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
)

// A Memory stands in for etcd.
type Memory struct {
	loop *placement.Loop

	mu      sync.Mutex
	changed placement.Cond
	rev     int64
	keys    map[string]KV
	history []KV
	leases  map[Lease]*lease
	granted Lease
}

type lease struct {
	ttl   time.Duration
	ends  time.Time
	timer *time.Timer
}

// NewMemory returns a store with no keys, whose leases run out on l.
func NewMemory(l *placement.Loop) *Memory {
	return &Memory{loop: l, rev: 1, keys: map[string]KV{}, leases: map[Lease]*lease{}}
}

// Close stops the timers.
func (m *Memory) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.leases {
		l.timer.Stop()
	}
}

func (m *Memory) change(kv KV) {
	if m.keys[kv.Key] = kv; kv.Created == 0 {
		delete(m.keys, kv.Key)
	}
	m.history, m.rev = append(m.history, kv), kv.Modified
	m.changed.Broadcast()
}

func (m *Memory) revoke(id Lease) {
	l, rev := m.leases[id], m.rev+1
	if l == nil {
		return
	}
	l.timer.Stop()
	delete(m.leases, id)
	for _, key := range slices.Sorted(maps.Keys(m.keys)) {
		if m.keys[key].Lease == id {
			m.change(KV{Key: key, Modified: rev})
		}
	}
}

func (m *Memory) expire(id Lease, after time.Duration) *time.Timer {
	return time.AfterFunc(after, m.loop.SimGo(func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if l := m.leases[id]; l != nil && time.Now().Before(l.ends) {
			l.timer = m.expire(id, time.Until(l.ends))
		} else {
			m.revoke(id)
		}
	}))
}

// A Client is one node's connection to a Memory.
type Client struct {
	*Memory
	node  *placement.Loop
	delay func() time.Duration
	cuts  int // guarded by the Memory's lock
}

// Connect returns a Store for a node on l. Each request, answer and change takes delay() to arrive.
func (m *Memory) Connect(l *placement.Loop, delay func() time.Duration) *Client {
	return &Client{Memory: m, node: l, delay: delay}
}

// Cut holds up all of c's traffic until heal is called.
func (c *Client) Cut() (heal func()) {
	add := func(n int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cuts += n
		c.changed.Broadcast()
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// travel is the way there, or back.
func (c *Client) travel(ctx context.Context) error {
	placement.Sleep(ctx, c.node, c.delay())
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.changed.Wait(ctx, c.node, &c.mu, placement.Forever, "etcd", func() bool { return c.cuts == 0 }); err != nil {
		return err
	}
	return ctx.Err()
}

// do runs f at the store, with the lock held.
func (c *Client) do(ctx context.Context, f func() error) error {
	if err := c.travel(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	result := f()
	c.mu.Unlock()
	if err := c.travel(ctx); err != nil {
		return err
	}
	return result
}

// Close is Store's.
func (c *Client) Close() error { return nil }

// Grant is Store's.
func (c *Client) Grant(ctx context.Context, ttl time.Duration) (id Lease, _ time.Duration, err error) {
	err = c.do(ctx, func() error {
		c.granted++
		id = c.granted
		c.leases[id] = &lease{ttl, time.Now().Add(ttl), c.expire(id, ttl)}
		return nil
	})
	return id, ttl, err
}

// Renew is Store's.
func (c *Client) Renew(ctx context.Context, id Lease) (rev int64, err error) {
	err = c.do(ctx, func() error {
		l := c.leases[id]
		if l == nil {
			return ErrNoLease
		}
		l.ends, rev = time.Now().Add(l.ttl), c.rev
		return nil
	})
	return rev, err
}

// Revoke is Store's.
func (c *Client) Revoke(ctx context.Context, id Lease) error {
	return c.do(ctx, func() error {
		c.revoke(id)
		return nil
	})
}

// Revision is Store's.
func (c *Client) Revision(ctx context.Context) (rev int64, err error) {
	err = c.do(ctx, func() error {
		rev = c.rev
		return nil
	})
	return rev, err
}

// List is Store's.
func (c *Client) List(ctx context.Context) (kvs []KV, rev int64, err error) {
	err = c.do(ctx, func() error {
		for _, key := range slices.Sorted(maps.Keys(c.keys)) {
			kvs = append(kvs, c.keys[key])
		}
		rev = c.rev
		return nil
	})
	return kvs, rev, err
}

// Write is Store's.
func (c *Client) Write(ctx context.Context, id Lease, writes []Write) error {
	return c.do(ctx, func() error {
		writes = slices.DeleteFunc(slices.Clone(writes), func(w Write) bool {
			return c.keys[w.Key].Modified != w.Rev || w.Value == "" && w.Rev == 0
		})
		if c.leases[id] == nil && slices.ContainsFunc(writes, func(w Write) bool { return w.Value != "" }) {
			return ErrNoLease
		}
		rev := c.rev + 1
		for _, w := range writes {
			kv := KV{Key: w.Key, Modified: rev}
			if w.Value != "" {
				if kv.Value, kv.Lease, kv.Created = w.Value, id, c.keys[w.Key].Created; kv.Created == 0 {
					kv.Created = rev
				}
			}
			c.change(kv)
		}
		return nil
	})
}

type memoryWatch struct {
	*Client
	ctx   context.Context
	next  int  // in the history
	asked bool // guarded by the Memory's lock
}

// Watch is Store's.
func (c *Client) Watch(ctx context.Context, after int64) Watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	next := sort.Search(len(c.history), func(i int) bool { return c.history[i].Modified > after })
	return &memoryWatch{Client: c, ctx: ctx, next: next}
}

func (w *memoryWatch) Next() (changes []KV, rev int64, err error) {
	w.mu.Lock()
	err = w.changed.Wait(w.ctx, w.node, &w.mu, placement.Forever, "a change", func() bool { return w.asked || w.next < len(w.history) })
	changes, rev = slices.Clip(w.history[w.next:]), w.rev
	w.next, w.asked = len(w.history), false
	w.mu.Unlock()
	if err == nil {
		err = w.travel(w.ctx)
	}
	return changes, rev, err
}

func (w *memoryWatch) AskProgress(context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked = true
	w.changed.Broadcast()
}

func (w *memoryWatch) Close() {}
