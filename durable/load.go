package durable

import (
	"context"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// maxLoads bounds one request's results.
const maxLoads = 256

// A loading is a wait for the loader, which also answers the questions that need no epoch.
type loading struct {
	id    ID
	query *Query // of a peek
	count bool

	// Set before done.
	result  Result
	backlog int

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
	return r.awaitLoader(ctx, &loading{id: id})
}

// peek asks about a server without loading it.
func (r *run) peek(ctx context.Context, q Query) (Result, error) {
	l := &loading{query: &q}
	if _, err := r.awaitLoader(ctx, l); err != nil {
		return Result{}, err
	}
	return l.result, nil
}

// count returns how many messages wait for id.
func (r *run) count(ctx context.Context, id ID) (int, error) {
	l := &loading{id: id, count: true}
	if _, err := r.awaitLoader(ctx, l); err != nil {
		return 0, err
	}
	return l.backlog, nil
}

func (r *run) awaitLoader(ctx context.Context, l *loading) (Record, error) {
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
			r.peekGroup(p, group)
			r.countGroup(p, group)
		}
	}, func(l *loading) { l.finish(Record{}, errStopping) })
}

func (r *run) loadGroup(p *proc.Proc, group []*loading) {
	// A server that was killed while it waited may be there with its successor, which comes later.
	latest := make(map[ID]*loading, len(group))
	var ids []ID
	for _, l := range group {
		if l.query != nil || l.count {
			continue
		}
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

func (r *run) peekGroup(p *proc.Proc, group []*loading) {
	var peeks []*loading
	var queries []Query
	for _, l := range group {
		if l.query != nil {
			peeks, queries = append(peeks, l), append(queries, *l.query)
		}
	}
	results, err := askEach(r, p, len(queries), func(ctx context.Context) ([]Result, error) { return r.cfg.Store.Read(ctx, queries) })
	for i, l := range peeks {
		if err == nil {
			l.result = results[i]
		}
		l.finish(Record{}, err)
	}
}

func (r *run) countGroup(p *proc.Proc, group []*loading) {
	var err error // after one, the rest are not tried
	for _, l := range group {
		if !l.count {
			continue
		}
		if err == nil {
			l.backlog, err = r.askBacklog(p, l.id)
		}
		l.finish(Record{}, err)
	}
}
