package server

import (
	"bytes"
	"hash/maphash"
)

// short is how many bytes of key and string value fit in an entry itself.
const short = 96

// An entry is a list, a hash or else a string. It fills three cache lines.
type entry struct {
	next    *entry // in its bucket
	sum     uint32 // of key
	place   int32  // in table.expiring
	key     []byte
	value   []byte // overwritten if it lies in room, and never changed otherwise
	list    *list
	hash    *hash
	expires int64 // Unix milliseconds, or 0
	size    int64 // as charged
	room    [short]byte
}

func (e *entry) isString() bool { return e.list == nil && e.hash == nil }

func (e *entry) has(key []byte) bool {
	if len(key) <= short { // going through e.key would make one miss wait for another
		return len(key) == len(e.key) && bytes.Equal(e.room[:len(key)], key)
	}
	return bytes.Equal(e.key, key)
}

// keep returns a copy of b, in e's room from the given offset if it fits.
func (e *entry) keep(offset int, b []byte) []byte {
	if offset+len(b) > short {
		return bytes.Clone(b)
	}
	return append(e.room[offset:offset], b...)
}

// An index finds entries by key. A lookup's time goes on cache misses, and here a
// short string takes two, where a Go map of pointers takes five. It also shrinks.
type index struct {
	seed    maphash.Seed
	buckets []*entry // a power of two
	n       int
	warmed  byte // keeps the compiler from dropping warm's reads
}

const minBuckets = 8

func newIndex() index { return index{seed: maphash.MakeSeed(), buckets: make([]*entry, minBuckets)} }

func (x *index) sum(key []byte) uint32 { return uint32(maphash.Bytes(x.seed, key)) }

func (x *index) bucket(sum uint32) **entry { return &x.buckets[sum&uint32(len(x.buckets)-1)] }

func (x *index) get(key []byte) *entry {
	sum := x.sum(key)
	e := *x.bucket(sum)
	for e != nil && (e.sum != sum || !e.has(key)) {
		e = e.next
	}
	return e
}

// warm reads what the jobs will look up, so that their cache misses overlap.
func (x *index) warm(jobs []job) {
	var firsts [batchSize]*entry
	for i := range jobs {
		firsts[i] = *x.bucket(x.sum(jobs[i].key))
	}
	for _, e := range firsts[:len(jobs)] {
		if e != nil {
			x.warmed += byte(e.sum) + e.room[0] + e.room[short-1]
		}
	}
}

// add returns a new entry for a key that has none.
func (x *index) add(key []byte) *entry {
	if x.n++; x.n > len(x.buckets)/2 {
		x.resize(2 * len(x.buckets))
	}
	e := &entry{sum: x.sum(key)}
	e.key = e.keep(0, key)
	x.link(e)
	return e
}

func (x *index) link(e *entry) {
	first := x.bucket(e.sum)
	e.next, *first = *first, e
}

func (x *index) delete(e *entry) {
	at := x.bucket(e.sum)
	for *at != e {
		at = &(*at).next
	}
	*at = e.next
	if x.n--; x.n < len(x.buckets)/8 && len(x.buckets) > minBuckets {
		x.resize(len(x.buckets) / 2)
	}
}

func (x *index) resize(n int) {
	old := x.buckets
	x.buckets = make([]*entry, n)
	for _, e := range old {
		for e != nil {
			next := e.next
			x.link(e)
			e = next
		}
	}
}
