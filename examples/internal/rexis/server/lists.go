package server

import (
	"bytes"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
)

// A list is a ring, which is kept at least a quarter full.
type list struct {
	ring    [][]byte
	head, n int
}

type end bool

const front, back end = true, false

func (l *list) at(i int) *[]byte { return &l.ring[(l.head+i)%len(l.ring)] }

// slice returns the items from i on, in a new slice that has room for size.
func (l *list) slice(i, size int) [][]byte {
	items := make([][]byte, size)
	for j := range min(size, l.n-i) {
		items[j] = *l.at(i + j)
	}
	return items
}

func (l *list) push(where end, item []byte) {
	if l.n == len(l.ring) {
		l.ring, l.head = l.slice(0, max(2*l.n, 4)), 0
	}
	i := l.n
	if where == front {
		i, l.head = 0, (l.head+len(l.ring)-1)%len(l.ring)
	}
	*l.at(i) = item
	l.n++
}

func (l *list) pop(where end) (item []byte) {
	l.n--
	slot := l.at(l.n)
	if where == front {
		slot, l.head = l.at(0), (l.head+1)%len(l.ring)
	}
	item, *slot = *slot, nil
	if l.n > 0 && l.n < len(l.ring)/4 {
		l.ring, l.head = l.slice(0, 2*l.n), 0
	}
	return item
}

func push(where end) operation {
	return func(t *table, key []byte, items [][]byte) reply {
		e, size := t.find(key), int64(0)
		if e == nil {
			size = groupCost
		} else if e.list == nil {
			return errType
		}
		for _, item := range items {
			size += itemCost + int64(len(item))
		}
		if e = t.grow(e, key, size); e == nil {
			return errMemory
		}
		if e.list == nil {
			e.list = new(list)
		}
		for _, item := range items {
			e.list.push(where, bytes.Clone(item))
		}
		return integer(e.list.n)
	}
}

func pop(name string, where end) operation {
	return func(t *table, key []byte, args [][]byte) reply {
		count, ok, absent := int64(1), true, null
		if len(args) > 0 {
			count, ok = resp.Int(args[0])
			absent = nullArray
		}
		e := t.find(key)
		switch {
		case len(args) > 1:
			return errArity(name)
		case !ok || count < 0:
			return failure("ERR value is out of range, must be positive")
		case e == nil:
			return absent
		case e.list == nil:
			return errType
		}
		items := make([][]byte, min(count, int64(e.list.n)))
		for i := range items {
			items[i] = e.list.pop(where)
			t.shrink(e, itemCost+int64(len(items[i])))
		}
		if e.list.n == 0 {
			t.remove(e)
		}
		if len(args) == 0 {
			return bulk(items[0])
		}
		return array(items)
	}
}

func (t *table) lrange(key []byte, args [][]byte) reply {
	first, ok1 := resp.Int(args[0])
	last, ok2 := resp.Int(args[1])
	e := t.find(key)
	switch {
	case !ok1 || !ok2:
		return errInteger
	case e == nil:
		return array(nil)
	case e.list == nil:
		return errType
	}
	n := int64(e.list.n)
	if first < 0 {
		first = max(first+n, 0)
	}
	if last < 0 {
		last += n
	}
	if last = min(last, n-1); first > last {
		return array(nil)
	}
	return array(e.list.slice(int(first), int(last-first+1)))
}
