package core

import (
	"context"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/ctxwatch"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/labels"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/sched"
)

// A Proc is a process. An idle Handler needs no other memory; what most processes do
// without is in its extras.
type Proc struct {
	node  list.Node[Proc] // in its shard of the loop; it also keeps other memory from the lock
	box   mailbox.Box[Proc]
	flags atomic.Uint32

	drain      bool // a stop with ErrShutdown drains
	hasRun     bool // it has had a turn on a worker
	blocks     bool // its last turn blocked, so the next hands the worker's queue over first
	inline     bool // its handlers never block, so a caller may run them
	supervised bool // it is stopped by its starter rather than by Shutdown
	gated      bool // see Options.Gated

	runner  atomic.Pointer[runner] // the latest, which may have moved on
	body    Handler
	task    sched.Task
	loop    *Loop
	server  Server
	extras  atomic.Pointer[extras]
	handled atomic.Uint64 // while the loop is observed, or counts turns
	serial  uint64
}

// The flags of a process.
const (
	draining     = 1 << iota // the mailbox is closed, and the stop follows when it is empty
	ctxCanceled              // the context has ended
	killed                   // so have waits under context.WithoutCancel
	bodyReturned             // it is cleaning up
	noNewLinks               // nor monitors, names or resources
	exitNotified             // links and monitors have been told
	starting                 // its Init has yet to return
	sendsRemote              // its mail goes to another node
)

// extras are guarded by the process's lock, unless noted.
type extras struct {
	cause     error  // why it was stopped
	reason    error  // why it exited
	failure   error  // see Fail
	stack     []byte // where it panicked
	reported  bool   // the reason is logged or returned elsewhere
	cleanedUp bool
	trap      bool

	stop, kill atomic.Pointer[cancelable] // set under the lock
	watches    atomic.Pointer[ctxwatch.Set]
	labels     atomic.Pointer[labels.Set]
	work       atomic.Int32  // see BeginWork
	chosen     atomic.Uint32 // see Recording.Covers
	workEnded  atomic.Int64

	failedStart *startup
	names       list.List[nameEntry]
	cleanups    []func(reason error)
	resources   set[Resource]
	links       set[*Proc]
	monitors    list.List[Monitor] // those that it holds
	watchers    list.List[Monitor] // those held on it
	timers      list.List[Timer]
	waiters     WaitList // for its exit

	// The receiver's.
	receipt Receipt
	lost    *loss.Report

	// Set before the process is shared.
	postpones bool
	kind      string
	role      *Role
	remote    *RemoteState
	highWater func(*Proc)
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
type Init interface {
	Init(p *Proc) (Body, error)
}

// A Server is the part of a process that others reach besides its mailbox. If it is a
// Resource, the process holds it from the start.
type Server any

// Public makes and uses the values that users know. Package proc, which declares their
// types and is above this one, fills it in as the program starts.
var Public struct {
	Context func(p *Proc) context.Context
	Down    func(m *Monitor, reason error) any
	Exit    func(p *Proc, reason error) any
	Exited  func(p *Proc, reason error) error
	Resolve func(ctx context.Context, addr any) (*Proc, error)
	Panic   func(value any, stack []byte) error
}

// A runner is a goroutine that runs processes.
type runner struct {
	id     atomic.Int64 // the goroutine's; the rest is read only once this has matched
	worker *sched.Worker

	current   *Proc
	callers   []*Proc // whose calls to Inline servers led to current; nil for a plain goroutine
	firstTurn bool    // of current
	matching  bool    // in a match function, while the mailbox must not change
	scans     int     // selective receives begun

	// What main starts with.
	startup *startup
	body    Body
	options runOptions

	parker
	tally      meter.Tally
	untilTimed int // wakings
	labelled   bool
	note       waitNote
}

func (l *Loop) newRunner(p *Proc, w *sched.Worker) *runner {
	r := &runner{worker: w, current: p}
	r.waker.Quick = l.quick
	return r
}

// callingRunner returns p's latest runner, if that is the calling goroutine. P may be nil.
func (p *Proc) callingRunner() *runner {
	if r := p.latestRunner(); r != nil && r.id.Load() == gid.ID() {
		return r
	}
	return nil
}

func (p *Proc) latestRunner() *runner {
	if p == nil {
		return nil
	}
	return p.runner.Load()
}

// here returns p's runner if the calling goroutine is running p's code.
func (p *Proc) here() *runner {
	if r := p.latestRunner(); r != nil && r.id.Load() == gid.ID() && r.current == p {
		return r
	}
	return nil
}

// Running reports whether the calling goroutine is running the code of p, which may be nil.
func (p *Proc) Running() bool { return p.here() != nil }

// workerOn returns the calling goroutine as a worker of l, if p leads to it.
func (p *Proc) workerOn(l *Loop) *sched.Worker {
	if r := p.callingRunner(); r != nil && p.loop == l {
		return r.worker
	}
	return nil
}

// Loop returns the loop that p belongs to.
func (p *Proc) Loop() *Loop { return p.loop }

// Server returns what p was started with as Options.Server.
func (p *Proc) Server() Server { return p.server }

func (p *Proc) is(flags uint32) bool { return p.flags.Load()&flags != 0 }

// lock locks p and returns its extras, making them if need be.
func (p *Proc) lock() *extras {
	p.box.Lock()
	x := p.extras.Load()
	if x == nil {
		x = new(extras)
		p.extras.Store(x)
	}
	return x
}

func (p *Proc) unlock() { p.box.Unlock() }

// needExtras returns p's extras, for the fields that the lock does not guard.
func (p *Proc) needExtras() *extras {
	if x := p.extras.Load(); x != nil {
		return x
	}
	defer p.unlock()
	return p.lock()
}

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
