package server

import (
	"bytes"
	"maps"
)

// A hash is rebuilt when half of it has gone, since a Go map never shrinks.
type hash struct {
	fields map[string][]byte
	peak   int
}

func fieldCost(field, value []byte) int64 { return itemCost + int64(len(field)+len(value)) }

func (t *table) hset(key []byte, pairs [][]byte) reply {
	e, size := t.find(key), int64(0)
	switch {
	case len(pairs)%2 != 0:
		return errArity("hset")
	case e == nil:
		size = groupCost
	case e.hash == nil:
		return errType
	}
	// Room is taken as if every field were new, so that all are set or none.
	for i := 0; i < len(pairs); i += 2 {
		size += fieldCost(pairs[i], pairs[i+1])
	}
	if e = t.grow(e, key, size); e == nil {
		return errMemory
	}
	if e.hash == nil {
		e.hash = &hash{fields: map[string][]byte{}}
	}
	h, before := e.hash, len(e.hash.fields)
	for i := 0; i < len(pairs); i += 2 {
		if old, ok := h.fields[string(pairs[i])]; ok {
			t.shrink(e, fieldCost(pairs[i], old))
		}
		h.fields[string(pairs[i])] = bytes.Clone(pairs[i+1])
	}
	h.peak = max(h.peak, len(h.fields))
	return integer(len(h.fields) - before)
}

func (t *table) hget(key []byte, args [][]byte) reply {
	switch e := t.find(key); {
	case e == nil:
	case e.hash == nil:
		return errType
	default:
		if value, ok := e.hash.fields[string(args[0])]; ok {
			return bulk(value)
		}
	}
	return null
}

func (t *table) hdel(key []byte, fields [][]byte) reply {
	e := t.find(key)
	if e == nil {
		return integer(0)
	} else if e.hash == nil {
		return errType
	}
	h, before := e.hash, len(e.hash.fields)
	for _, field := range fields {
		if old, ok := h.fields[string(field)]; ok {
			t.shrink(e, fieldCost(field, old))
			delete(h.fields, string(field))
		}
	}
	left := len(h.fields)
	if left == 0 {
		t.remove(e)
	} else if left < h.peak/2 {
		h.fields, h.peak = maps.Collect(maps.All(h.fields)), left
	}
	return integer(before - left)
}
