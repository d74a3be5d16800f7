package core

import "slices"

// walkBatch is how many processes a walk passes with a shard's lock held.
const walkBatch = 256

// A cursor is a walk's place in a shard. The shard moves it off a process that leaves.
type cursor struct{ next *Proc }

// All yields each process that exists throughout exactly once, and holds no lock meanwhile.
func (l *Loop) All(yield func(*Proc) bool) { l.After(nil, yield) }

// After is All from the process after p, which is nil or was one of l's. If p has
// exited, finding the place takes a walk.
func (l *Loop) After(p *Proc, yield func(*Proc) bool) {
	first := 0
	if p != nil {
		first = l.shardOf(p.serial)
	}
	for i := first; i < len(l.shards) && l.walk(i, p, yield); i++ {
		p = nil
	}
}

// Find returns the process with a serial number, or nil.
func (l *Loop) Find(serial uint64) (found *Proc) {
	l.walk(l.shardOf(serial), nil, func(p *Proc) bool {
		if p.serial == serial {
			found = p
		}
		return p.serial < serial
	})
	return found
}

func (l *Loop) shardOf(serial uint64) int { return int((serial - 1) % uint64(len(l.shards))) }

func (l *Loop) walk(shard int, after *Proc, yield func(*Proc) bool) bool {
	s, c := &l.shards[shard], new(cursor)
	s.mu.Lock()
	from, end := uint64(0), s.spawned*uint64(len(l.shards)) // later spawns must not keep it going
	if c.next = s.procs.Front(); after != nil {
		if from = after.serial; after.node.Linked() {
			c.next = after.node.Next()
		}
	}
	s.cursors = append(s.cursors, c)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		s.cursors = slices.DeleteFunc(s.cursors, func(d *cursor) bool { return d == c })
		s.mu.Unlock()
	}()
	var batch [walkBatch]*Proc
	for n := walkBatch; n == walkBatch; {
		s.mu.Lock()
		for n = 0; n < walkBatch && c.next != nil && c.next.serial <= end; n++ {
			batch[n], c.next = c.next, c.next.node.Next()
		}
		s.mu.Unlock()
		for _, p := range batch[:n] {
			if p.serial > from && !yield(p) {
				return false
			}
		}
	}
	return true
}
