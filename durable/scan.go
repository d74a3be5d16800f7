package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

const (
	scanEvery  = time.Second
	lookAhead  = 2 * scanEvery // a server is woken so long before its timer, and keeps the time itself
	scanPage   = 1024
	sweepEvery = time.Minute
	sweepPage  = 1000

	// rowPause is the most that one message or timer in a scan adds to the pause after it.
	rowPause = 100 * time.Microsecond
)

// A scanner finds the work that no commit of this node has announced: what a crash has left,
// and the timers of servers that are not in memory. It also sweeps the store.
type scanner struct {
	run     *run
	p       *proc.Proc
	sweptAt time.Time
	inStore time.Duration        // this scan's time
	rows    int                  // the messages that it has counted, and the timers that it has listed
	cancels []context.CancelFunc // of this scan's wakes

	mu      sync.Mutex
	active  time.Time // when there last was work
	resting bool      // it sleeps for longer than scanEvery
	waiters core.WaitList
}

func (s *scanner) main(p *proc.Proc) error {
	s.p = p
	s.poke()
	for p.Err() == nil {
		for _, cancel := range s.cancels {
			cancel()
		}
		s.inStore, s.rows, s.cancels = 0, 0, nil
		next, err := s.scan()
		// A scan's cost grows with the backlog, and must leave the store to the turns. One that was
		// slow only because the store had stalled must not make the timers late as well.
		pause := max(scanEvery, min(10*s.inStore, time.Duration(s.rows)*rowPause, time.Minute))
		if err != nil {
			s.poke()
		} else if s.sweep() {
			continue
		}
		s.sleep(pause, next)
	}
	return nil
}

// poke says that there may be work for a scan.
func (s *scanner) poke() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.active = time.Now(); s.resting {
		s.resting = false
		s.waiters.WakeAll()
	}
}

// sleep waits for pause. A System that is alone with its store learns of all new work by poke,
// so it rests longer as it has been quiet longer, up to the next timer.
func (s *scanner) sleep(pause time.Duration, nextTimer time.Time) {
	w := core.NewWaiter(s.p, nil)
	defer w.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	rest := min(time.Since(s.active)/60, time.Hour)
	if !nextTimer.IsZero() {
		rest = min(rest, time.Until(nextTimer)-lookAhead)
	}
	if rest > pause && s.run.alone() {
		s.resting = true
		_ = w.AwaitUntil(&s.mu, &s.waiters, s.run.loop.Deadline(rest-pause), "work", func() bool { return !s.resting })
		s.resting = false
	}
	_ = w.AwaitUntil(&s.mu, &s.waiters, s.run.loop.Deadline(pause), "the next scan", func() bool { return false })
}

func (s *scanner) ask(f func(context.Context, Store) error) error {
	defer func(began time.Time) { s.inStore += time.Since(began) }(time.Now())
	return s.run.ask(s.p, func(ctx context.Context) error { return f(ctx, s.run.cfg.Store) })
}

// scan wakes the servers that have work, and returns the time of the first timer beyond that.
func (s *scanner) scan() (next time.Time, err error) {
	s.run.backlogs.beginScan()
	waiting, counts, kinds := map[Kind][]string{}, map[ID]int{}, map[Kind]KindStats{}
	for _, name := range s.run.names {
		var sum KindStats
		if err := s.eachBacklog(name, func(b Backlog) {
			if b.Messages > s.run.backlogs.small() {
				counts[name.ID(b.Key)] = b.Messages
			}
			sum.Backlog, sum.Oldest = sum.Backlog+b.Messages, earlier(sum.Oldest, b.Oldest)
			waiting[name] = append(waiting[name], b.Key)
		}); err != nil {
			return next, err
		}
		kinds[name] = sum
	}
	s.run.backlogs.endScan(counts)
	s.run.stats.noteScan(kinds)

	for _, name := range s.run.names {
		k := s.run.kinds[name]
		first, err := s.scanTimers(k)
		if err != nil {
			return next, err
		}
		next = earlier(next, first)
		for keys := range slices.Chunk(waiting[name], scanPage) {
			s.wake(k, keys, false)
		}
	}
	return next, nil
}

func (s *scanner) eachBacklog(kind Kind, f func(Backlog)) error {
	for from := ""; ; {
		var page []Backlog
		err := s.ask(func(ctx context.Context, store Store) (err error) {
			page, err = store.Backlogs(ctx, kind, from, scanPage)
			return err
		})
		for _, b := range page {
			from, s.rows = b.Key+"\x00", s.rows+b.Messages
			f(b)
		}
		if err != nil || len(page) < scanPage {
			return err
		}
	}
}

func (s *scanner) scanTimers(k *kind) (next time.Time, err error) {
	horizon := time.Now().Add(lookAhead)
	var after *Task
	for limit := 1; ; limit = min(32*limit, scanPage) { // mostly the first is not due
		var page []Task
		if err := s.ask(func(ctx context.Context, store Store) (err error) {
			page, err = store.Timers(ctx, k.name, after, limit)
			return err
		}); err != nil {
			return next, err
		}
		s.rows += len(page)
		var keys []string
		for i, t := range page {
			if t.Due.After(horizon) {
				next = t.Due
				break
			}
			if after = &page[i]; i == 0 || t.To != page[i-1].To {
				keys = append(keys, t.To.Key)
			}
		}
		if s.wake(k, keys, true); len(page) < limit || !next.IsZero() {
			return next, nil
		}
	}
}

// wake waits a while for a crowd of servers to have done their work, so that a million overdue
// timers do not start a million at once. It does not wait for a few, of which one may be stuck.
func (s *scanner) wake(k *kind, keys []string, forTimers bool) {
	if len(keys) == 0 {
		return
	}
	s.poke()
	ctx, cancel := context.WithTimeout(s.p, scanEvery)
	s.cancels = append(s.cancels, cancel)
	var woken []svr.Future[struct{}]
	for _, key := range keys {
		if to, err := s.run.locate(k, k.name.ID(key)); err == nil {
			woken = append(woken, wakeMethod.Go(ctx, to, forTimers))
		}
	}
	for i := 0; len(woken) > scanPage/8 && i < len(woken); i++ {
		_, _ = woken[i].Wait(ctx) // the next scan tries again
	}
}

// sweep removes what has expired, for as long as scans are apart, and reports whether there is more.
func (s *scanner) sweep() (more bool) {
	if time.Since(s.sweptAt) < min(sweepEvery, s.run.cfg.KeepRequests) {
		return false
	}
	for began := time.Now(); time.Since(began) < scanEvery; {
		if err := s.ask(func(ctx context.Context, store Store) (err error) {
			more, err = store.Sweep(ctx, now(), sweepPage)
			return err
		}); err != nil {
			return false
		}
		if !more {
			s.sweptAt = time.Now()
			break
		}
	}
	return more
}
