package durable

import (
	"context"
	"fmt"
	"sync"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// backlogs enforces Config.MaxBacklog without a count in each commit. It starts from the last
// scan, adds what this node has sent since, and asks for a count when that reaches the limit.
type backlogs struct {
	limit int

	mu        sync.Mutex
	room      map[ID]int // messages until the next count
	full      map[ID]bool
	recounted map[ID]bool // since the last scan
	recent    map[ID]int  // messages that the scan in progress may have missed
	suspects  []ID
}

func (b *backlogs) init(limit int) {
	b.limit, b.room, b.full, b.recounted, b.recent = limit, map[ID]int{}, map[ID]bool{}, map[ID]bool{}, map[ID]int{}
}

// small is the largest backlog that a scan need not report.
func (b *backlogs) small() int { return b.limit / 32 }

// admit refuses a message to a server that is known to be full.
func (b *backlogs) admit(to ID) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full[to] {
		return fmt.Errorf("%w: %d messages wait for %v", xtc.ErrFull, b.limit, to)
	}
	return nil
}

// add notes messages that have been committed.
func (b *backlogs) add(sent []Task) {
	if len(sent) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range sent {
		b.recent[m.To]++
		room, ok := b.room[m.To]
		if !ok {
			room = b.limit - b.small()
		}
		if b.room[m.To] = room - 1; room == 1 {
			b.suspects = append(b.suspects, m.To)
		}
	}
}

func (b *backlogs) takeSuspects() (ids []ID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ids, b.suspects = b.suspects, nil
	return ids
}

// counted notes that n messages wait for id. A backlog that stays just under the limit would need
// a count at each commit, so from the second count it is taken for full until the next scan.
func (b *backlogs) counted(id ID, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.room[id], b.full[id] = b.roomAt(n), n >= b.limit || b.recounted[id] && n > b.limit-b.limit/16
	b.recounted[id] = true
}

func (b *backlogs) roomAt(n int) int { return max(b.limit-n, 1) }

func (b *backlogs) beginScan() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.recent = map[ID]int{}
}

// endScan replaces what is known by the counts of a scan, which it takes.
func (b *backlogs) endScan(counts map[ID]int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, n := range b.recent {
		counts[id] = max(counts[id], b.small()) + n
	}
	wasFull := b.full
	b.room, b.full, b.recounted = counts, map[ID]bool{}, map[ID]bool{}
	for id, most := range counts {
		if b.room[id] = b.roomAt(most); most-b.recent[id] >= b.limit || wasFull[id] && most >= b.limit {
			b.full[id] = true
		}
	}
}

// askBacklog has the store count the messages that wait for id.
func (r *run) askBacklog(p *proc.Proc, id ID) (n int, err error) {
	err = r.ask(p, func(ctx context.Context) error {
		found, err := r.cfg.Store.Backlogs(ctx, id.Kind, id.Key, 1)
		if len(found) > 0 && found[0].Key == id.Key {
			n = found[0].Messages
		}
		return err
	})
	return n, err
}
