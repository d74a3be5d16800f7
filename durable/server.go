package durable

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// brokenPause is how long a server whose state cannot be used ignores wakes. A call always looks again.
const brokenPause = 30 * time.Second

// minIdleCheck is the least time between two looks at whether a process is idle. It gives a new
// one time to get the mail that it was started for.
const minIdleCheck = 10 * time.Millisecond

// A server is the process that runs one ID's turns. Calls that need nothing from the store run
// as they come. Others collect in a queue while the mailbox empties, and then share one read.
type server struct {
	run      *run
	kind     *kind
	id       ID
	p        *core.Proc
	ctx      context.Context // p's, which a stop does not end
	calls    call.Calls
	instance atomic.Pointer[instance] // nil before the first load

	state    any
	inbox    inbox
	queue    []job
	wakes    []call.Reply[struct{}] // answered after the next flush
	flushing bool                   // a flush is in the mailbox
	active   time.Duration          // when it last had work, on its loop's clock
	brokenAt time.Time
	inAfter  bool // it is running a function of AfterCommit

	laterMu sync.Mutex
	later   []ending // committed, and waiting for the process
}

// A job is a call that the server has taken.
type job struct {
	req   *request
	reply call.Reply[response]
}

type serverSpec struct {
	run  *run
	kind *kind
	id   ID
}

// Start does not wait for the store, which the first mail does.
func (spec serverSpec) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	s := &server{run: spec.run, kind: spec.kind, id: spec.id}
	o := core.NewOptions(opts)
	before := o.BeforeRun
	o.Server, o.Gated, o.Kind, o.BeforeRun = s, true, "durable", func(p *core.Proc) {
		if before != nil {
			before(p)
		}
		s.p, s.ctx = p, context.WithoutCancel(p.Context())
		s.touch()
		s.run.stats.servers.Add(1)
		p.AtExit(s.exit)
		p.AfterTurn(max(s.kind.idle, minIdleCheck), step(s.checkIdle))
	}
	p, err := core.Spawn(ctx, s, &o)
	return pidOf(p), err
}

func (s *server) Calls() *call.Calls { return &s.calls }

// Release is core.Resource's.
func (s *server) Release(p *core.Proc) {
	s.calls.Release(p)
	s.state, s.queue = nil, nil // a PID that is kept must not keep them
	s.instance.Store(nil)
}

func (s *server) Handle(p, from *core.Proc, b buf.Buf, v any) error {
	call.Unexpected(p, pidOf(from), b, v)
	return nil
}

func (s *server) touch() { s.active = s.run.loop.Deadline(0).When }

func (s *server) checkIdle() error {
	working, worked := s.p.Working()
	wait := s.kind.idle - (s.run.loop.Deadline(0).When - max(s.active, worked))
	if wait <= 0 {
		if !working && !s.calls.Owes() && s.instance.Load().idle() && !s.inbox.dueSoon() && s.p.CloseIfEmpty() {
			return proc.ErrDone
		}
		wait = s.kind.idle
	}
	s.p.AfterTurn(max(wait, minIdleCheck), step(s.checkIdle))
	return nil
}

// exit lets the turns so far commit, so that a successor does not fence them.
func (s *server) exit(error) {
	defer s.run.stats.servers.Add(-1)
	defer s.run.servers.remove(s.id, s.p)
	if in := s.instance.Load(); in != nil {
		_ = in.await(s.ctx, &in.last) // calls that fail are sent again
		_ = s.endCommitted()
	}
}

// crash returns an error if the server alone has been killed, or stopped by a failure such as a
// linked process's. The handler that is running may be the cause, and so is not run for ever.
func (s *server) crash() error {
	if !s.p.Stopped() || s.run.stopping.Load() {
		return nil
	}
	reason := s.p.ExitReason()
	if exits.ClassOf(reason).Orderly() {
		return nil
	}
	return &proc.ExitError{PID: pidOf(s.p), Reason: reason}
}

// Serve is call.Server's.
func (s *server) Serve(_ *core.Proc, r call.Request) error {
	switch c := r.Header(); c.Method.Label {
	case callMethod.Name():
		req, reply, err := call.Open[request, response](r, methodOf(callMethod))
		if err != nil || c.IsCast {
			call.Reject(r, errors.Join(svr.ErrUnhandled, err))
		} else if c.Start() {
			s.take(job{req, reply})
		}
	case wakeMethod.Name():
		forTimers, reply, err := call.Open[bool, struct{}](r, methodOf(wakeMethod))
		if err != nil {
			call.Reject(r, err)
			break
		}
		if !c.IsCast && c.Start() {
			s.calls.End(c, false)
			s.wakes = append(s.wakes, reply)
		}
		if *forTimers {
			s.inbox.nextTimer = now()
		} else {
			s.inbox.hasMessages = true
		}
		s.flushSoon()
	default:
		call.Reject(r, svr.ErrUnhandled)
	}
	return nil
}

func (s *server) take(j job) {
	c, in := j.reply.Call(), s.instance.Load()
	s.calls.End(c, false)
	switch {
	case j.req.Store != s.run.storeID:
		j.fail(fmt.Errorf("%w: the caller's is %s, and that of %v is %s", ErrOtherStore, j.req.Store, s.id, s.run.storeID))
	case in == nil || s.flushing || svr.Metadata(c.Ctx, requestKey) != "" || in.failure() != nil:
		s.queue = append(s.queue, j)
		s.flushSoon()
	default:
		s.serveCall(in, j, nil)
		s.touch()
	}
}

func (j job) fail(err error) {
	(&ending{reply: j.reply, resp: answerWith(nil, err), err: err}).answer()
}

func (s *server) flushSoon() {
	if !s.flushing {
		s.flushing = s.p.SignalTurn(s.p, step(s.flush))
	}
}

// flush handles the messages and timers that wait in the store, and then the queue.
func (s *server) flush() error {
	queue, wakes := s.queue, s.wakes
	s.queue, s.wakes, s.flushing = nil, nil, false
	defer func() {
		for _, w := range wakes {
			_ = w.Send(&struct{}{}, nil) // the scanner may have left
		}
	}()
	if len(queue) == 0 && (!s.p.Accepting() || time.Since(s.brokenAt) < brokenPause) {
		return nil
	}
	in, err := s.load()
	if err == nil {
		err = s.serveStored(in)
	}
	var known pastRequests
	if err == nil {
		var ids []string
		for _, j := range queue {
			ids = append(ids, svr.Metadata(j.reply.Call().Ctx, requestKey))
		}
		known, err = s.lookUp(in, ids)
	}
	for _, j := range queue {
		if err != nil {
			refuse(j.reply, err)
		} else {
			s.serveCall(in, j, known)
		}
	}
	s.touch()
	return nil
}

// load returns the instance, which it makes anew if that has been dropped.
func (s *server) load() (*instance, error) {
	old := s.instance.Load()
	if old != nil && old.failure() == nil {
		return old, nil
	}
	record, err := s.run.load(s.ctx, s.id)
	if err != nil {
		return nil, err
	}
	for _, id := range old.takeUnwoken() { // by now its last commit has been applied, or never will be
		s.run.wake(id)
	}
	in := &instance{server: s, epoch: record.Epoch, sealed: record.State}
	if in.sessions, err = unsealSessions(record.Calls); err == nil {
		s.state, in.state, err = s.kind.restore(record.State)
	}
	if err != nil {
		if time.Since(s.brokenAt) >= brokenPause {
			s.p.Log().Error("durable state cannot be used", "server", s.id.String(), "reason", err)
			s.brokenAt = time.Now()
		}
		return nil, fmt.Errorf("%w: %v: %w", ErrState, s.id, err)
	}
	s.brokenAt = time.Time{}
	s.inbox.reset(record)
	s.instance.Store(in)
	return in, nil
}

// PassGate is call.Gate's: a handler tells nobody of turns that may yet be undone.
func (s *server) PassGate(ctx context.Context) error {
	own := s.p.Running()
	in := s.instance.Load()
	if in == nil || own && s.inAfter {
		return nil
	}
	if err := in.await(ctx, &in.lastWrite); err != nil || !own {
		return err
	}
	return s.endCommitted() // whoever the handler calls may be waiting for one of these answers
}

// endLater has the process carry out endings, which have functions of AfterCommit.
func (s *server) endLater(endings []ending) {
	s.laterMu.Lock()
	s.later = append(s.later, endings...)
	s.laterMu.Unlock()
	s.p.SignalTurn(nil, step(s.endCommitted))
}

func (s *server) endCommitted() error {
	s.laterMu.Lock()
	endings := s.later
	s.later = nil
	s.laterMu.Unlock()
	for _, e := range endings {
		for _, f := range e.after {
			if err := s.runAfter(f); err != nil {
				s.logPanic("AfterCommit", err)
			}
		}
		e.answer()
	}
	return nil
}

func (s *server) runAfter(f func()) (err error) {
	defer contain(&err)
	defer func() { s.inAfter = false }()
	s.inAfter = true
	f()
	return nil
}

func (s *server) logPanic(method string, err error) {
	var stack []byte
	if p, ok := errors.AsType[*proc.PanicError](err); ok {
		stack = p.Stack
	}
	s.p.Log().Error("durable handler panicked", "server", s.id.String(), "method", method, "reason", err, "stack", string(stack))
}
