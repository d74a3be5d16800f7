package durable

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
)

const (
	// keepEmpty is how long the store keeps a server with no state, which outlasts its sessions.
	keepEmpty = maxResend + 4*maxSkew

	// Past these a server waits for its commits before its next turn.
	maxBatchTurns  = 4096
	maxBatchBytes  = 8 << 20
	maxUncommitted = 64 << 20 // by all servers of a run
)

// An instance is what a server and the committer share of one load.
type instance struct {
	server *server
	epoch  int64

	mu        sync.Mutex
	err       error  // why it has been dropped
	state     []byte // encoded, as of the last turn
	sealed    []byte // what the store is to have: nil for no state
	unsealed  bool   // sealed is older than state
	sessions  sessions
	open      *batch // not yet taken by the committer
	last      *batch // the latest, until it is done
	lastWrite *batch // the latest with a write, until it is done
	usual     int    // the endings of the last batch taken, as a guess at the next
	unwoken   []ID   // the receivers of a commit whose outcome is unknown
	waiters   core.WaitList
}

// A batch is the turns of an instance that go to the store together. If none has changed
// anything, the store is only asked whether the epoch still holds.
type batch struct {
	instance *instance
	dirty    bool
	write    Write
	timers   timerChanges
	endings  []ending
	parked   []Task
	turns    int
	bytes    int

	query  *Query // asked after the write
	result Result
	done   bool // guarded by the instance's lock
}

// An ending is what a turn does after its commit.
type ending struct {
	after []func()
	reply call.Reply[response] // zero for a message or timer
	resp  response
	err   error
}

func (e *ending) answer() {
	if e.reply.Call() != nil {
		_ = e.reply.Send(&e.resp, e.err) // the caller may have left
	}
}

// failure returns why in has been dropped, or nil.
func (in *instance) failure() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.err
}

// join lets add change the open batch, under the lock, and has that committed. It returns an
// error instead if in has been dropped.
func (in *instance) join(add func(*batch)) (*batch, error) {
	in.mu.Lock()
	if in.err != nil {
		defer in.mu.Unlock()
		return nil, in.err
	}
	b, fresh := in.open, in.open == nil
	if fresh {
		b = &batch{instance: in, endings: make([]ending, 0, in.usual)}
		in.open, in.last = b, b
	}
	if add(b); b.dirty {
		in.lastWrite = b
	}
	in.mu.Unlock()
	if fresh && !in.server.run.commits.push(in) {
		in.drop(errStopping)
	}
	return b, nil
}

// take returns the open batch with its write complete, or nil.
func (in *instance) take(now time.Time) *batch {
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.open
	if in.open = nil; b == nil {
		return nil
	}
	if in.usual = len(b.endings); !b.dirty {
		return b
	}
	if in.unsealed {
		in.sealed, in.unsealed = sealState(in.server.kind.version, in.state), false
	}
	w := &b.write
	w.ID, w.Epoch, w.State, w.Calls = in.server.id, in.epoch, in.sealed, in.sessions.seal(now)
	if w.State == nil {
		w.Expires = now.Add(keepEmpty)
	}
	w.ClearTimers = b.timers.cleared
	for _, t := range b.timers.list {
		if t.Due.IsZero() {
			w.StopTimers = append(w.StopTimers, t.Timer)
		} else {
			w.SetTimers = append(w.SetTimers, t)
		}
	}
	return b
}

// release lets b's turns end. They have been committed, or their epoch has been confirmed.
func (b *batch) release() {
	s, endings := b.instance.server, b.endings
	b.endings = nil
	if i := slices.IndexFunc(endings, func(e ending) bool { return e.after != nil }); i >= 0 {
		s.endLater(endings[i:])
		endings = endings[:i]
	}
	for i := range endings {
		endings[i].answer()
	}
}

// finish tells those who wait for b.
func (b *batch) finish() {
	in := b.instance
	in.mu.Lock()
	defer in.mu.Unlock()
	if b.done {
		return
	}
	b.done = true
	in.server.run.uncommitted.Add(-int64(b.bytes))
	if in.last == b {
		in.last = nil
	}
	if in.lastWrite == b {
		in.lastWrite = nil
	}
	in.waiters.WakeAll()
}

// drop ends in, and with it the batches given and the open one. Their calls will be sent again.
func (in *instance) drop(err error, failed ...*batch) {
	in.mu.Lock()
	if in.err == nil {
		in.err = err
	}
	for _, b := range failed {
		in.unwoken = append(in.unwoken, receivers(b.write.Send)...)
	}
	if in.open != nil {
		failed, in.open = append(failed, in.open), nil
	}
	in.waiters.WakeAll()
	in.mu.Unlock()
	for _, b := range failed {
		for _, e := range b.endings {
			if e.reply.Call() != nil {
				refuse(e.reply, err)
			}
		}
		b.finish()
	}
	in.server.run.scanner.poke()
}

// takeUnwoken is for a dropped instance, which may be nil.
func (in *instance) takeUnwoken() (ids []ID) {
	if in == nil {
		return nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	ids, in.unwoken = in.unwoken, nil
	return ids
}

// await returns once the batch that which points to now, if any, is done.
func (in *instance) await(ctx context.Context, which **batch) error {
	w := core.NewWaiter(ctx, in.server.run.loop)
	defer w.Close()
	in.mu.Lock()
	defer in.mu.Unlock()
	b := *which
	err := w.Await(&in.mu, &in.waiters, "the commit", func() bool { return b == nil || b.done || in.err != nil })
	if in.err != nil {
		return in.err
	}
	return err
}

// read asks the store, which by then has every turn so far.
func (in *instance) read(ctx context.Context, q Query) (Result, error) {
	q.ID = in.server.id
	b, err := in.join(func(b *batch) { b.query = &q })
	if err == nil {
		err = in.await(ctx, &b)
	}
	if err != nil {
		return Result{}, err
	}
	return b.result, nil
}

// idle reports whether in, which may be nil, has nothing on its way to the store.
func (in *instance) idle() bool {
	if in == nil {
		return true
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.last == nil || in.err != nil
}

// timerChanges has the last change to each timer. One with a zero Due is stopped.
type timerChanges struct {
	cleared bool // first, all are removed
	list    []Task
	index   map[string]int
}

func (c *timerChanges) put(t Task) {
	if i, ok := c.index[t.Timer]; ok {
		c.list[i] = t
		return
	}
	if c.index == nil {
		c.index = map[string]int{}
	}
	c.index[t.Timer], c.list = len(c.list), append(c.list, t)
}

func (c *timerChanges) append(later *timerChanges) {
	if later.cleared {
		*c = timerChanges{cleared: true}
	}
	for _, t := range later.list {
		c.put(t)
	}
}
