package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/goxtc/goxtc/durable"
)

type tables struct {
	counter  int64 // of epochs and messages
	servers  *btree.BTreeG[server]
	messages *btree.BTreeG[*durable.Task]
	timers   *btree.BTreeG[*durable.Task]
	byServer *btree.BTreeG[*durable.Task] // the timers again, by server and Due
	byDue    *btree.BTreeG[*durable.Task] // and by kind and Due
	parked   *btree.BTreeG[*durable.Task]
	requests map[requestKey]durable.Request
}

type server struct {
	id           durable.ID
	epoch        int64
	state, calls []byte
	expires      time.Time
}

type requestKey struct {
	server durable.ID
	id     string
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	return btree.NewG(8, func(a, b T) bool { return compare(a, b) < 0 })
}

func byIdentity(a, b *durable.Task) int {
	return cmp.Or(a.To.Compare(b.To), cmp.Compare(a.Timer, b.Timer), cmp.Compare(a.Seq, b.Seq))
}

func newTables() tables {
	return tables{
		servers:  newTree(func(a, b server) int { return a.id.Compare(b.id) }),
		messages: newTree(byIdentity), timers: newTree(byIdentity), parked: newTree(byIdentity),
		byServer: newTree(func(a, b *durable.Task) int {
			return cmp.Or(a.To.Compare(b.To), a.Due.Compare(b.Due), byIdentity(a, b))
		}),
		byDue: newTree(func(a, b *durable.Task) int {
			return cmp.Or(cmp.Compare(a.To.Kind, b.To.Kind), a.Due.Compare(b.Due), byIdentity(a, b))
		}),
		requests: map[requestKey]durable.Request{},
	}
}

// treesOf returns those that hold t.
func (x *tables) treesOf(t *durable.Task) []*btree.BTreeG[*durable.Task] {
	switch {
	case t.Parked:
		return []*btree.BTreeG[*durable.Task]{x.parked}
	case t.Seq != 0:
		return []*btree.BTreeG[*durable.Task]{x.messages}
	}
	return []*btree.BTreeG[*durable.Task]{x.timers, x.byServer, x.byDue}
}

func (x *tables) put(t durable.Task) {
	for _, tree := range x.treesOf(&t) {
		tree.ReplaceOrInsert(&t)
	}
}

// remove returns the task that had key's identity, or nil.
func (x *tables) remove(key durable.Task) *durable.Task {
	for _, tree := range []*btree.BTreeG[*durable.Task]{x.messages, x.timers, x.parked} {
		if t, ok := tree.Get(&key); ok {
			for _, tree := range x.treesOf(t) {
				tree.Delete(t)
			}
			return t
		}
	}
	return nil
}

// tasksOf returns up to limit of id's tasks in tree that match. The tree is by server first.
func tasksOf(tree *btree.BTreeG[*durable.Task], from durable.Task, limit int, match func(*durable.Task) bool) (found []durable.Task) {
	tree.AscendGreaterOrEqual(&from, func(t *durable.Task) bool {
		if t.To != from.To || len(found) == limit {
			return false
		}
		if match == nil || match(t) {
			found = append(found, *t)
		}
		return true
	})
	return found
}

// nextTimer returns id's first Due from the given time on.
func (x *tables) nextTimer(id durable.ID, from time.Time) time.Time {
	if first := tasksOf(x.byServer, durable.Task{To: id, Due: from}, 1, nil); first != nil {
		return first[0].Due
	}
	return time.Time{}
}

// Load is [durable.Store]'s.
func (s *Store) Load(ctx context.Context, ids []durable.ID, expires time.Time) ([]durable.Record, error) {
	return do(ctx, s, func() (records []durable.Record) {
		for _, id := range ids {
			row, _ := s.servers.Get(server{id: id})
			s.counter++
			if row.id, row.epoch = id, s.counter; row.state == nil {
				row.expires = expires
			}
			s.servers.ReplaceOrInsert(row)
			records = append(records, durable.Record{
				Epoch: row.epoch, State: row.state, Calls: row.calls,
				HasMessages: tasksOf(s.messages, durable.Task{To: id}, 1, nil) != nil, NextTimer: s.nextTimer(id, time.Time{}),
			})
		}
		return records
	})
}

// Commit is [durable.Store]'s.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]bool, error) {
	return do(ctx, s, func() []bool {
		fenced := make([]bool, len(writes))
		for i, w := range writes {
			row, ok := s.servers.Get(server{id: w.ID})
			if fenced[i] = !ok || row.epoch != w.Epoch; !fenced[i] {
				s.apply(&w)
			}
		}
		return fenced
	})
}

func (x *tables) apply(w *durable.Write) {
	x.servers.ReplaceOrInsert(server{w.ID, w.Epoch, w.State, w.Calls, w.Expires})
	for _, seq := range w.Handled {
		x.remove(durable.Task{To: w.ID, Seq: seq})
	}
	for _, f := range w.Failed {
		if old := x.remove(durable.Task{To: w.ID, Seq: f.Seq}); old != nil {
			m := *old
			m.Due, m.Attempts, m.Failure, m.Parked = f.Due, f.Attempts, f.Failure, f.Parked
			x.put(m)
		}
	}
	for _, m := range w.Send {
		x.counter++
		m.Seq = x.counter
		x.put(m)
	}
	if w.ClearTimers {
		isTimer := func(t *durable.Task) bool { return t.Seq == 0 }
		for _, tree := range []*btree.BTreeG[*durable.Task]{x.timers, x.parked} {
			for _, t := range tasksOf(tree, durable.Task{To: w.ID}, -1, isTimer) {
				x.remove(t)
			}
		}
	}
	for _, name := range w.StopTimers {
		x.remove(durable.Task{To: w.ID, Timer: name})
	}
	for _, t := range w.SetTimers {
		x.remove(t)
		x.put(t)
	}
	for _, r := range w.Requests {
		x.requests[requestKey{w.ID, r.ID}] = r
	}
}

// Read is [durable.Store]'s.
func (s *Store) Read(ctx context.Context, queries []durable.Query) ([]durable.Result, error) {
	return do(ctx, s, func() (results []durable.Result) {
		for _, q := range queries {
			results = append(results, s.read(&q))
		}
		return results
	})
}

func (x *tables) read(q *durable.Query) durable.Result {
	row, _ := x.servers.Get(server{id: q.ID})
	r := durable.Result{Epoch: row.epoch}
	if q.State {
		r.State = row.state
	}
	for _, id := range q.Requests {
		if found, ok := x.requests[requestKey{q.ID, id}]; ok {
			r.Requests = append(r.Requests, found)
		}
	}
	r.Messages = tasksOf(x.messages, durable.Task{To: q.ID}, q.Messages, func(m *durable.Task) bool { return !slices.Contains(q.Skip, m.From) })
	if q.Timers > 0 {
		first := tasksOf(x.byServer, durable.Task{To: q.ID}, q.Timers, nil)
		r.Timers = slices.DeleteFunc(first, func(t durable.Task) bool { return t.Due.After(q.Now) })
		r.NextTimer = x.nextTimer(q.ID, q.Now.Add(time.Microsecond))
	}
	return r
}

// Sweep is [durable.Store]'s. It visits everything, and removes all that has expired whatever the limit.
func (s *Store) Sweep(ctx context.Context, now time.Time, _ int) (bool, error) {
	return do(ctx, s, func() bool {
		for key, r := range s.requests {
			if !r.Expires.After(now) {
				delete(s.requests, key)
			}
		}
		var expired []server
		s.servers.Ascend(func(row server) bool {
			if row.state == nil && !row.expires.After(now) {
				expired = append(expired, row)
			}
			return true
		})
		for _, row := range expired {
			s.servers.Delete(row)
		}
		return false
	})
}

// Keys is [durable.Store]'s.
func (s *Store) Keys(ctx context.Context, kind durable.Kind, from string, limit int) ([]string, error) {
	return do(ctx, s, func() (keys []string) {
		s.servers.AscendGreaterOrEqual(server{id: kind.ID(from)}, func(row server) bool {
			if row.id.Kind == kind && row.state != nil {
				keys = append(keys, row.id.Key)
			}
			return row.id.Kind == kind && len(keys) < limit
		})
		return keys
	})
}

// Backlogs is [durable.Store]'s.
func (s *Store) Backlogs(ctx context.Context, kind durable.Kind, from string, limit int) ([]durable.Backlog, error) {
	return do(ctx, s, func() (all []durable.Backlog) {
		s.messages.AscendGreaterOrEqual(&durable.Task{To: kind.ID(from)}, func(m *durable.Task) bool {
			first := all == nil || all[len(all)-1].Key != m.To.Key
			if m.To.Kind != kind || first && len(all) == limit {
				return false
			}
			if first {
				all = append(all, durable.Backlog{Key: m.To.Key, Oldest: m.Sent})
			}
			b := &all[len(all)-1]
			if b.Messages++; m.Sent.Before(b.Oldest) {
				b.Oldest = m.Sent
			}
			return true
		})
		return all
	})
}

// page lists a kind's tasks in the order of tree.
func page(tree *btree.BTreeG[*durable.Task], kind durable.Kind, after *durable.Task, limit int) (found []durable.Task) {
	from := durable.Task{To: kind.ID("")}
	if after != nil {
		from = *after
		from.To.Kind = kind
		from.Seq++
	}
	tree.AscendGreaterOrEqual(&from, func(t *durable.Task) bool {
		if t.To.Kind == kind {
			found = append(found, *t)
		}
		return t.To.Kind == kind && len(found) < limit
	})
	return found
}

// Timers is [durable.Store]'s.
func (s *Store) Timers(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) ([]durable.Task, error) {
	return do(ctx, s, func() []durable.Task {
		found := page(s.byDue, kind, after, limit)
		for i := range found {
			found[i].Data = nil
		}
		return found
	})
}

// Parked is [durable.Store]'s.
func (s *Store) Parked(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) ([]durable.Task, error) {
	return do(ctx, s, func() []durable.Task { return page(s.parked, kind, after, limit) })
}

// Unpark is [durable.Store]'s.
func (s *Store) Unpark(ctx context.Context, key durable.Task, discard bool) (bool, error) {
	return do(ctx, s, func() bool {
		old, ok := s.parked.Delete(&key)
		if !ok {
			return false
		}
		if t := *old; !discard {
			t.Attempts, t.Failure, t.Parked = 0, "", false
			s.put(t)
		}
		if row, ok := s.servers.Get(server{id: key.To}); ok {
			s.counter++
			row.epoch = s.counter
			s.servers.ReplaceOrInsert(row)
		}
		return true
	})
}
