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

type request struct {
	op   operation
	key  []byte
	args [][]byte
}

var run = svr.NewMethod[request, reply]("rexis.run")

// shard returns the server for a share of the keys. The table outlives the process,
// like one with an heir in Erlang: a kill takes effect between commands, so it loses
// nothing. A panic may have left the table half changed, and empties it.
func shard(memory *budget) proc.Spec {
	t := &table{memory: memory, keys: map[string]*entry{}}
	return svr.Def[*table]{
		Inline: true, // an idle shard runs on its caller's worker
		Init: func(p *proc.Proc) (*table, error) {
			p.After(sweepEvery, nil)
			return t, nil
		},
		Routes: []svr.Route[*table]{svr.Handle(run, func(t *table, _ context.Context, r request) (reply, error) {
			return r.op(t, r.key, r.args), nil
		})},
		Info: func(t *table, p *proc.Proc, m proc.Msg) error {
			m.Release()
			p.After(t.sweep(), nil)
			return nil
		},
		Terminate: func(t *table, _ *proc.Proc, reason error) {
			if _, panicked := errors.AsType[*proc.PanicError](reason); panicked {
				memory.give(t.used)
				*t = table{memory: memory, keys: map[string]*entry{}}
			}
		},
	}
}

// What the memory budget is charged beside the bytes themselves.
const (
	keyCost   = 160 // the entry, and its places in the map and the heap
	itemCost  = 96  // of a list or a hash, at its emptiest
	groupCost = 384 // an empty list or hash
)

// A table is the state of a shard.
type table struct {
	memory   *budget
	used     int64 // of memory
	keys     map[string]*entry
	expiring deadlines
}

// An entry is a list, a hash or else a string.
type entry struct {
	key     string
	value   []byte
	list    *list
	hash    *hash
	size    int64
	expires int64 // Unix milliseconds, or 0
	index   int   // in table.expiring
}

func (e *entry) isString() bool { return e.list == nil && e.hash == nil }

func now() int64 { return time.Now().UnixMilli() }

// find returns nil for a key that is absent or has expired.
func (t *table) find(key []byte) *entry {
	e := t.keys[string(key)]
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
		e = &entry{key: string(key)}
		t.keys[e.key] = e
	}
	e.size += n
	t.used += n
	return e
}

func (t *table) shrink(e *entry, n int64) { t.grow(e, nil, -n) }

func (t *table) remove(e *entry) {
	t.setExpiry(e, 0)
	t.shrink(e, e.size)
	delete(t.keys, e.key)
}

func (t *table) setExpiry(e *entry, when int64) {
	if e.expires != 0 {
		heap.Remove(&t.expiring, e.index)
	}
	if e.expires = when; when != 0 {
		heap.Push(&t.expiring, e)
	}
}

const (
	sweepEvery = time.Second
	sweepKeys  = 1000 // in one turn
)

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
	d[i].index, d[j].index = i, j
}

func (d *deadlines) Push(x any) {
	e := x.(*entry)
	e.index, *d = len(*d), append(*d, e)
}

func (d *deadlines) Pop() any {
	last := len(*d) - 1
	e := (*d)[last]
	(*d)[last], *d = nil, (*d)[:last]
	return e
}
