// Package core is the life of a process: its start, turns, waits, ties to other
// processes and exit, and the loop that holds it. Packages xtc and proc declare
// their public types over these.
//
// A process's own code runs on one goroutine at a time: the holder of its
// mailbox's receiving side. Others only add mail, set flags, or change its
// extras under the mailbox's lock. No user code runs with a lock held, and two
// processes are locked together only in the order of [Proc.before].
package core

import (
	"context"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
)

// A Proc is a process. It fills three cache lines, and an idle handler needs no
// other memory; what most processes do without is in its extras.
type Proc struct {
	box    mailbox.Box
	flags  atomic.Uint32
	drain  bool // a stop with ErrShutdown drains; guarded by the lock
	ran    bool // it has had a turn on a worker
	blocks bool // its last turn blocked, so the next hands the queue over first
	ward   bool // it is stopped by its starter rather than by Shutdown
	runner atomic.Pointer[runner]
	body   Handler

	task   sched.Task
	loop   *Loop
	serial uint64
	node   list.Node[Proc] // in its shard of the loop
	extras atomic.Pointer[extras]
}

// The flags of a process. Each is set once, under its lock.
const (
	draining = 1 << iota // the mailbox is closed and the stop follows when it is empty
	stopped              // the context has ended
	killed
	exiting // its code has returned
	dead    // it takes no more ties
	gone    // links and monitors have been told
)

// extras are guarded by the process's lock, unless noted.
type extras struct {
	cause    error  // why it was stopped
	reported bool   // the reason is logged or returned elsewhere
	reason   error  // why it exited
	failure  error  // see Fail
	stack    []byte // where it panicked
	released bool   // its cleanup is over
	trap     bool
	kind     Kind
	stop     *signal
	kill     *signal

	startup   *startup
	names     []string
	cleanups  []func(reason error)
	resources set[Resource]
	links     set[*Proc]
	monitors  list.List[Monitor] // those that it holds
	watchers  list.List[Monitor] // those held on it
	timers    list.List[Timer]
	waiters   list.List[sleeper]

	withdrawn, sweepAt int // see Withdraw

	server Server // set before the process is shared
	far    *Far   // likewise
	inline *runner
	edge   atomic.Pointer[Edge]

	highWater func(*Proc) // set before the process is shared
	labels    atomic.Pointer[labels]
}

// A Body is the code of a process: a Func, a Handler or an Init.
type Body any

// A Func runs once, on a goroutine of its own.
type Func interface{ Main(p *Proc) error }

// A Handler is called for each message.
type Handler interface {
	Handle(p, from *Proc, b buf.Buf, v any) error
}

// An Init sets a process up and returns its Func or Handler.
type Init interface{ Init(p *Proc) (Body, error) }

// A Vocabulary makes the public values that core has to hand to users, whose
// types are declared above it.
type Vocabulary interface {
	Context(p *Proc) context.Context
	Down(m *Monitor, reason error) any
	Exit(p *Proc, reason error) any
	Exited(p *Proc, reason error) error
	Panic(value any, stack []byte) error
}

// A runner is a goroutine that runs processes: a worker, or one's own.
type runner struct {
	id        atomic.Int64
	worker    *sched.Worker
	current   *Proc // this and the rest are read only once id has matched
	matching  bool  // in a match function, while the mailbox must not change
	settingUp bool
	calls     calls
	parker
	tally tally
	wait  waitNote
}

func (l *Loop) newRunner(p *Proc, w *sched.Worker) *runner {
	r := &runner{worker: w, current: p}
	r.waker.Quick = l.quick
	return r
}

// here returns p's runner if the calling goroutine is running p's code.
func (p *Proc) here() *runner {
	if r := p.runner.Load(); r != nil && r.id.Load() == gid.ID() && r.current == p {
		return r
	}
	return nil
}

// Running reports whether the calling goroutine is running p's code.
func (p *Proc) Running() bool { return p.here() != nil }

// workerOn returns the calling goroutine as a worker of l, if p leads to it.
func (p *Proc) workerOn(l *Loop) *sched.Worker {
	if p != nil && p.loop == l {
		if r := p.runner.Load(); r != nil && r.worker != nil && r.id.Load() == gid.ID() {
			return r.worker
		}
	}
	return nil
}

// Loop returns the loop that p belongs to.
func (p *Proc) Loop() *Loop { return p.loop }

func (p *Proc) is(flags uint32) bool { return p.flags.Load()&flags != 0 }

// lock locks p and returns its extras, making them if need be.
func (p *Proc) lock() *extras {
	p.box.Lock()
	return p.lockedExtras()
}

func (p *Proc) lockedExtras() *extras {
	x := p.extras.Load()
	if x == nil {
		x = new(extras)
		p.extras.Store(x)
	}
	return x
}

func (p *Proc) unlock() { p.box.Unlock() }

// before orders all processes.
func (p *Proc) before(q *Proc) bool {
	if p.loop != q.loop {
		return p.loop.id < q.loop.id
	}
	return p.serial < q.serial
}

// lockBoth locks two processes, which may be the same one.
func lockBoth(p, q *Proc) (px, qx *extras) {
	switch {
	case p == q:
		px = p.lock()
		return px, px
	case p.before(q):
		px = p.lock()
		return px, q.lock()
	}
	qx = q.lock()
	return p.lock(), qx
}

func unlockBoth(p, q *Proc) {
	p.unlock()
	if p != q {
		q.unlock()
	}
}
