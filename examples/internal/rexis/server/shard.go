package server

import (
	"container/heap"
	"context"
	"errors"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// An operation is a command on one key. It copies whatever it keeps of key and args.
type operation func(t *table, key []byte, args [][]byte) reply

// shard returns the server for a share of the keys. The table outlives the process,
// like one with an heir in Erlang: a kill takes effect between commands, so it loses
// nothing. A panic may have left the table half changed, and empties it.
func shard(memory *budget) proc.Spec {
	t := &table{memory: memory, keys: newIndex()}
	return svr.Def[*table]{
		Inline: true, // an idle shard runs on its caller's worker
		Init: func(p *proc.Proc) (*table, error) {
			p.After(sweepEvery, tick{})
			return t, nil
		},
		Routes: []svr.Route[*table]{svr.Handle(run, (*table).run)},
		Info: func(t *table, p *proc.Proc, m proc.Msg) error {
			if m.Value == (tick{}) {
				p.After(t.sweep(), tick{})
			}
			m.Release()
			return nil
		},
		Terminate: func(t *table, _ *proc.Proc, reason error) {
			if _, panicked := errors.AsType[*proc.PanicError](reason); panicked {
				memory.give(t.used)
				*t = table{memory: memory, keys: newIndex()}
			}
		},
	}
}

// What the memory budget is charged beside the bytes themselves.
const (
	keyCost   = 256 // the entry, and its places in the index and the heap
	itemCost  = 128 // of a list or a hash
	groupCost = 384 // an empty list or hash
)

// A table is the state of a shard.
type table struct {
	memory   *budget
	used     int64 // of memory
	keys     index
	expiring deadlines
}

func (t *table) run(_ context.Context, jobs []job) (struct{}, error) {
	if len(jobs) > 1 {
		t.keys.warm(jobs)
	}
	for i := range jobs {
		j := &jobs[i]
		if j.reply = j.op(t, j.key, j.args); len(j.reply.bulk) <= short {
			j.reply.bulk = append(j.room[:0], j.reply.bulk...)
		}
	}
	return struct{}{}, nil
}

func now() int64 { return time.Now().UnixMilli() }

// find returns nil for a key that is absent or has expired.
func (t *table) find(key []byte) *entry {
	e := t.keys.get(key)
	if e != nil && e.expires != 0 && e.expires < now() {
		t.remove(e)
		return nil
	}
	return e
}

// grow charges n more bytes to e, which it creates if that is nil. If memory is
// short, it changes nothing and returns nil.
func (t *table) grow(e *entry, key []byte, n int64) *entry {
	if e == nil {
		n += keyCost + int64(len(key))
	}
	if !t.memory.take(n) {
		return nil
	}
	if e == nil {
		e = t.keys.add(key)
	}
	e.size += n
	t.used += n
	return e
}

func (t *table) shrink(e *entry, n int64) { t.grow(e, nil, -n) }

func (t *table) remove(e *entry) {
	t.setExpiry(e, 0)
	t.shrink(e, e.size)
	t.keys.delete(e)
}

func (t *table) setExpiry(e *entry, when int64) {
	if e.expires != 0 {
		heap.Remove(&t.expiring, int(e.place))
	}
	if e.expires = when; when != 0 {
		heap.Push(&t.expiring, e)
	}
}

const (
	sweepEvery = time.Second
	sweepKeys  = 1000 // in one turn
)

type tick struct{}

// sweep frees expired keys that nobody asks for, and says when to do so again.
func (t *table) sweep() time.Duration {
	for range sweepKeys {
		if len(t.expiring) == 0 || t.expiring[0].expires >= now() {
			return sweepEvery
		}
		t.remove(t.expiring[0])
	}
	return 0
}

// deadlines is a heap of the entries that expire, soonest first.
type deadlines []*entry

func (d deadlines) Len() int           { return len(d) }
func (d deadlines) Less(i, j int) bool { return d[i].expires < d[j].expires }

func (d deadlines) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].place, d[j].place = int32(i), int32(j)
}

func (d *deadlines) Push(x any) {
	e := x.(*entry)
	e.place, *d = int32(len(*d)), append(*d, e)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return e
}
