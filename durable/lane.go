package durable

import (
	"context"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// A lane queues work for the store. Its process takes all that has come while it was busy, so
// requests are grouped under load and never wait for company.
type lane[T any] struct {
	mu      sync.Mutex
	queue   []T
	closed  bool
	waiters core.WaitList
}

// push reports false if the lane's process has exited.
func (l *lane[T]) push(v T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		if l.queue = append(l.queue, v); len(l.queue) == 1 {
			l.waiters.WakeAll()
		}
	}
	return !l.closed
}

// serve gives the queue to do until p is stopped, and what is left to fail.
func (l *lane[T]) serve(p *proc.Proc, do func([]T), fail func(T)) error {
	var taken []T
	defer func() {
		l.mu.Lock()
		taken, l.queue, l.closed = append(taken, l.queue...), nil, true
		l.mu.Unlock()
		for _, v := range taken {
			fail(v)
		}
	}()
	w := core.NewWaiter(p, nil)
	defer w.Close()
	for p.Err() == nil {
		l.mu.Lock()
		if w.Await(&l.mu, &l.waiters, "work for the store", func() bool { return len(l.queue) > 0 }) == nil {
			taken, l.queue = l.queue, taken
		}
		l.mu.Unlock()
		do(taken)
		clear(taken)
		taken = taken[:0]
	}
	return nil
}

// maxLoads bounds one request's results.
const maxLoads = 256

// A loading is a server's wait for its record.
type loading struct {
	id      ID
	mu      sync.Mutex
	done    bool
	record  Record
	err     error
	waiters core.WaitList
}

func (l *loading) finish(record Record, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.done {
		l.done, l.record, l.err = true, record, err
		l.waiters.WakeAll()
	}
}

// load returns id's record under a new epoch.
func (r *run) load(ctx context.Context, id ID) (Record, error) {
	l := &loading{id: id}
	if !r.loads.push(l) {
		return Record{}, errStopping
	}
	w := core.NewWaiter(ctx, r.loop)
	defer w.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := w.Await(&l.mu, &l.waiters, "the load", func() bool { return l.done }); err != nil {
		return Record{}, err
	}
	return l.record, l.err
}

func (r *run) runLoader(p *proc.Proc) error {
	return r.loads.serve(p, func(all []*loading) {
		for group := range slices.Chunk(all, maxLoads) {
			r.loadGroup(p, group)
		}
	}, func(l *loading) { l.finish(Record{}, errStopping) })
}

func (r *run) loadGroup(p *proc.Proc, group []*loading) {
	// A server that was killed while it waited may be there with its successor, which comes later.
	latest := make(map[ID]*loading, len(group))
	var ids []ID
	for _, l := range group {
		if older := latest[l.id]; older != nil {
			older.finish(Record{}, errFenced)
		} else {
			ids = append(ids, l.id)
		}
		latest[l.id] = l
	}
	records, err := askEach(r, p, len(ids), func(ctx context.Context) ([]Record, error) {
		return r.cfg.Store.Load(ctx, ids, now().Add(keepEmpty))
	})
	for i, id := range ids {
		if err != nil {
			latest[id].finish(Record{}, err)
		} else {
			latest[id].finish(records[i], nil)
		}
	}
}
