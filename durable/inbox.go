package durable

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/svr"
)

const (
	// A server reads its tasks a page at a time. Pages grow while they have few bytes.
	minPage, maxPage, pageBytes = 16, 1024, 256 << 10

	// maxHeld bounds the senders that wait for the retry of a message. Past it, all wait.
	maxHeld = 256

	firstPause, longestPause = 100 * time.Millisecond, time.Minute
	maxFailure               = 1024 // bytes of an error's text
)

// An inbox is what a server knows of its tasks in the store.
type inbox struct {
	hasMessages bool             // perhaps
	nextTimer   time.Time        // no timer is due before; zero if there is none
	held        map[ID]time.Time // senders whose first message waits for its retry
	firing      map[string]bool  // the timers of the page that no turn has changed
	page        int
	alarm       *core.Timer
	alarmAt     time.Time
}

func (x *inbox) reset(r Record) {
	x.hasMessages, x.nextTimer, x.held, x.page = r.HasMessages, r.NextTimer, nil, minPage
}

// dueSoon reports whether the scanner may already have passed over the next task.
func (x *inbox) dueSoon() bool { return x.alarm != nil && time.Until(x.alarmAt) < lookAhead }

// serveStored handles the messages and timers that are due. Calls wait meanwhile, so that one
// sees the effect of the casts before it. Tasks may come as fast as they go, so a long pass counts
// the messages that wait, and ends when it has had time for those and as many timers.
func (s *server) serveStored(in *instance) error {
	x := &s.inbox
	defer s.setAlarm()
	for handled, most, counted := 0, maxPage, false; ; {
		q := x.query()
		switch {
		case q.Messages+q.Timers == 0:
			return nil
		case handled > most && counted:
			s.flushSoon()
			return nil
		case handled > most:
			n, err := s.run.count(s.ctx, s.id)
			if err != nil {
				return err
			}
			most, counted = handled+2*n, true
		}
		page, err := in.read(s.ctx, q)
		if err != nil {
			return err
		}
		tasks := x.turnPage(q, page)
		if err := s.servePage(in, tasks); err != nil {
			x.hasMessages, x.nextTimer = true, q.Now
			return err
		}
		if handled += len(tasks); !x.hasMessages && (q.Timers == 0 || len(page.Timers) < q.Timers) {
			return nil // a timer that has been set meanwhile waits for its alarm
		}
	}
}

func (x *inbox) query() Query {
	q := Query{Now: now()}
	for from, until := range x.held {
		if !until.After(q.Now) {
			x.hasMessages = true
			delete(x.held, from)
		}
	}
	if x.hasMessages = x.hasMessages && len(x.held) < maxHeld; x.hasMessages {
		q.Messages, q.Skip = x.page, slices.SortedFunc(maps.Keys(x.held), ID.Compare)
	}
	if !x.nextTimer.IsZero() && !x.nextTimer.After(q.Now) {
		q.Timers = x.page
	}
	return q
}

// turnPage notes what the answer to q says of the rest, and returns its tasks.
func (x *inbox) turnPage(q Query, page Result) []Task {
	x.hasMessages = q.Messages > 0 && len(page.Messages) == q.Messages
	if x.firing = nil; q.Timers > 0 {
		if x.nextTimer = page.NextTimer; len(page.Timers) == q.Timers {
			x.nextTimer = q.Now
		}
		x.firing = map[string]bool{}
		for _, t := range page.Timers {
			x.firing[t.Timer] = true
		}
	}
	tasks, size := slices.Concat(page.Messages, page.Timers), 0
	for _, t := range tasks {
		size += len(t.Data)
	}
	if size > 4*pageBytes {
		x.page = minPage
	} else if size < pageBytes && len(tasks) >= x.page {
		x.page = min(4*x.page, maxPage)
	}
	return tasks
}

func (s *server) servePage(in *instance, tasks []Task) error {
	var ids []string
	for _, task := range tasks {
		meta, _, _ := unsealTask(task.Data) // serveTask reports the damage
		if id, _ := cutRequestID(meta); id != "" {
			ids = append(ids, id)
		}
	}
	known, err := s.lookUp(in, ids)
	for i := 0; err == nil && i < len(tasks); i++ {
		if !s.p.Accepting() || s.p.Stopped() {
			return errStopping
		}
		if s.inbox.ready(&tasks[i]) {
			s.serveTask(in, tasks[i], known)
		}
		err = errors.Join(s.endCommitted(), in.failure())
	}
	return err
}

// ready reports whether t, which was in the store when its page was read, is to be handled now.
func (x *inbox) ready(t *Task) bool {
	if t.Seq == 0 {
		return x.firing[t.Timer]
	}
	if _, held := x.held[t.From]; held {
		return false
	}
	if t.Due.After(now()) {
		x.hold(t)
		return false
	}
	return true
}

func (x *inbox) hold(m *Task) {
	if x.held == nil {
		x.held = map[ID]time.Time{}
	}
	x.held[m.From] = m.Due
}

func (s *server) serveTask(in *instance, task Task, known pastRequests) {
	meta, body, err := unsealTask(task.Data)
	if err != nil {
		s.failTask(in, task, err)
		return
	}
	t := s.newTurn(s.p.Context(), meta, known)
	t.isTask = true
	t.run(in, svr.Invocation{Method: task.Method, Cast: true}, body, func(err error) {
		if err != nil {
			s.failTask(in, task, err)
			return
		}
		s.commit(in, t, ending{}, func(b *batch) {
			if b.dirty = true; task.Seq == 0 {
				b.timers.put(Task{Timer: task.Timer}) // before the turn's own changes, which may set it again
			} else {
				b.write.Handled = append(b.write.Handled, task.Seq)
			}
		})
	})
}

// failTask has task tried again later, or parks it.
func (s *server) failTask(in *instance, task Task, err error) {
	attempts := s.kind.attempts
	switch crash := s.crash(); {
	case crash != nil:
		err, attempts = crash, max(attempts, maxCrashes)
	case s.p.Stopped() || s.run.stopping.Load(): // the failure may be the stop's
		s.p.Stop(errShutdown)
		return
	}
	text := fmt.Sprint(err) // which survives an Error method that panics
	task.Attempts, task.Failure = task.Attempts+1, strings.ToValidUTF8(text[:min(len(text), maxFailure)], "")
	task.Parked = task.Attempts >= attempts || errors.Is(err, ErrRequestID)
	if !task.Parked {
		task.Due = now().Add(backoff.After(max(task.Attempts-1, 0), firstPause, longestPause))
		if task.Seq == 0 {
			s.inbox.nextTimer = earlier(s.inbox.nextTimer, task.Due)
		} else {
			s.inbox.hold(&task)
		}
	}
	if task.Attempts == 1 && !task.Parked {
		s.p.Log().Warn("durable task failed", "server", s.id.String(), "method", task.Method, "reason", err)
	}
	s.commit(in, new(turn), ending{}, func(b *batch) {
		if b.dirty = true; task.Seq == 0 {
			b.timers.put(task)
		} else {
			b.write.Failed = append(b.write.Failed, task)
		}
		if task.Parked {
			b.parked = append(b.parked, task)
		}
	})
}

// noteTimers follows a turn's changes.
func (s *server) noteTimers(changes *timerChanges) {
	x := &s.inbox
	if changes.cleared {
		x.firing, x.nextTimer = nil, time.Time{}
	}
	for _, t := range changes.list {
		delete(x.firing, t.Timer)
		x.nextTimer = earlier(x.nextTimer, t.Due)
	}
	if len(changes.list) > 0 {
		s.setAlarm()
	}
}

// setAlarm has the server flush when its next task is due.
func (s *server) setAlarm() {
	x := &s.inbox
	at := x.nextTimer
	for _, until := range x.held {
		at = earlier(at, until)
	}
	if x.alarm != nil {
		if at.Equal(x.alarmAt) {
			return
		}
		x.alarm.Stop()
	}
	if x.alarm, x.alarmAt = nil, at; at.IsZero() {
		return
	}
	x.alarm = s.p.AfterTurn(min(time.Until(at), 24*time.Hour), step(func() error {
		// A dropped instance leaves its tasks to the scanner, which wakes the rightful owner.
		if x.alarm = nil; s.instance.Load().failure() == nil {
			s.flushSoon()
		}
		return nil
	}))
}
