package durable

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/proc"
)

// A group of batches is closed once it has reached either of these.
const (
	maxGroup      = 1024
	maxGroupBytes = 16 << 20
)

func (r *run) runCommitter(p *proc.Proc) error {
	c := committer{run: r, p: p}
	return r.commits.serve(p, c.serve, func(in *instance) { in.drop(errStopping) })
}

// A committer has one request at the store at a time, so each server's batches arrive in order.
type committer struct {
	*run
	p *proc.Proc

	// The group, and its writes.
	writing, reading []*batch
	writes           []Write
}

func (c *committer) serve(queue []*instance) {
	for len(queue) > 0 {
		n, size, now := 0, 0, now()
		for ; n < min(len(queue), maxGroup) && size < maxGroupBytes; n++ {
			switch b := queue[n].take(now); {
			case b == nil: // it has been dropped
			case b.dirty:
				c.writing, c.writes = append(c.writing, b), append(c.writes, b.write)
				size += b.bytes + len(b.write.State) + len(b.write.Calls)
			default:
				c.reading = append(c.reading, b)
			}
		}
		c.write()
		c.read()
		queue, c.writing, c.reading, c.writes = queue[n:], emptied(c.writing), emptied(c.reading), emptied(c.writes)
	}
}

func emptied[T any](s []T) []T {
	clear(s)
	return s[:0]
}

func (c *committer) write() {
	if len(c.writes) == 0 {
		return
	}
	began := time.Now()
	fenced, err := askEach(c.run, c.p, len(c.writes), func(ctx context.Context) ([]bool, error) {
		return c.cfg.Store.Commit(ctx, c.writes)
	})
	if err == nil {
		c.stats.noteCommit(c.writing, fenced, time.Since(began))
	}
	committed := c.writing[:0]
	for i, b := range c.writing {
		if c.holds(b, err, err == nil && fenced[i]) {
			c.announce(b)
			committed = append(committed, b)
		}
	}
	c.checkBacklogs()
	for _, b := range committed {
		if b.release(); b.query == nil {
			b.finish()
		} else {
			c.reading = append(c.reading, b)
		}
	}
}

// holds drops b's instance unless the store has confirmed its epoch.
func (c *committer) holds(b *batch, err error, fenced bool) bool {
	if fenced {
		err = errFenced
		c.stats.fenced.Add(1)
	}
	if err != nil {
		b.instance.drop(err, b)
	}
	return err == nil
}

// announce acts on what b has committed. It comes before b's answers, so that a caller's next
// call finds the receivers awake.
func (c *committer) announce(b *batch) {
	w := &b.write
	if len(w.Send)+len(w.SetTimers)+len(w.Failed) > 0 {
		c.scanner.poke()
	}
	c.backlogs.add(w.Send)
	for _, id := range receivers(w.Send) {
		c.wake(id)
	}
	for _, t := range b.parked {
		c.stats.parked.Add(1)
		c.p.Log().Error("durable task parked", "server", t.To.String(), "method", t.Method, "seq", t.Seq, "timer", t.Timer,
			"attempts", t.Attempts, "reason", t.Failure)
	}
}

// receivers may name one twice.
func receivers(sent []Task) (ids []ID) {
	for i, m := range sent {
		if i == 0 || m.To != sent[i-1].To {
			ids = append(ids, m.To)
		}
	}
	return ids
}

func (c *committer) read() {
	queries := make([]Query, len(c.reading))
	for i, b := range c.reading {
		if queries[i].ID = b.instance.server.id; b.query != nil {
			queries[i] = *b.query
		}
	}
	results, err := askEach(c.run, c.p, len(queries), func(ctx context.Context) ([]Result, error) {
		return c.cfg.Store.Read(ctx, queries)
	})
	for i, b := range c.reading {
		if c.holds(b, err, err == nil && results[i].Epoch != b.instance.epoch) {
			b.result = results[i]
			b.release()
			b.finish()
		}
	}
}

// checkBacklogs counts those that may have reached the limit since the last scan.
func (c *committer) checkBacklogs() {
	for _, id := range c.backlogs.takeSuspects() {
		if n, err := c.askBacklog(c.p, id); err == nil { // or else the next scan will tell
			c.backlogs.counted(id, n)
		}
	}
}
