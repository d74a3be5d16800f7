package placement

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/waits"
)

// maxStarts bounds the entities in a row that may exit with the same request first in line.
const maxStarts = 100

// The states of a slot.
const (
	starting = iota
	running
	closing // its process takes no more, so mail waits for the exit
	exited
	gone // from its shard
)

// A slot is one key under one claim: its process, and the requests that are not in that one's
// mailbox. The Table's lock guards it.
type slot struct {
	shard *shard
	node  list.Node[slot]
	key   string
	rev   int64

	proc    *core.Proc
	watch   *core.Monitor
	start   *start // of an entity, while that lasts
	ended   func() // of a name
	queue   []*delivery
	one     [1]*delivery // room for the usual queue
	arrived uint64
	given   uint32 // to its processes

	state   uint8
	pumping bool
	chosen  bool                    // by Leavers
	stop    func(*slot, *core.Proc) // to call when it has started
}

type start struct {
	cancel    context.CancelCauseFunc
	goroutine int64
	err       error // it is over time, and requests get this until it has ended
}

// A delivery is a request that a Table has.
type delivery struct {
	request call.Request
	mail    core.Mail
	from    Source
	slot    *slot
	order   uint64
	starts  int
}

func (s *slot) table() *Table { return s.shard.claim.table }

// accept is called with the lock held, and releases it.
func (s *slot) accept(d *delivery) {
	c := d.request.Header()
	if p := s.proc; c.Method.Label == startMethod.Label && (s.state == running || s.state == closing) {
		s.table().mu.Unlock()
		s.answer(d, p)
		return
	}
	s.arrived++
	d.slot, d.order = s, s.arrived
	c.WaitOn(d)
	s.queue = append(s.queue, d)
	s.pump()
}

// Next is waits.Dependency's.
func (d *delivery) Next(*waits.Graph) waits.Dependency {
	s := d.slot
	s.table().mu.Lock()
	defer s.table().mu.Unlock()
	switch c := d.request.Header(); {
	case s.state == gone && c.Started():
		return c.To()
	case s.proc != nil:
		return s.proc
	case s.start != nil:
		return waits.Helper(s.start.goroutine)
	}
	return nil
}

// Return is call.Returner's: the process has exited without handling d, or its caller has left.
func (d *delivery) Return() {
	s := d.slot
	if d.request.Header().Withdrawn() {
		d.from.Fail(errs.Closed)
		return
	}
	t := s.table()
	t.mu.Lock()
	if s.state == gone {
		t.mu.Unlock()
		t.Deliver(Place{Serial: s.shard.claim.Serial, Rev: s.rev}, s.key, d.request, d.mail, d.from)
		return
	}
	s.takeBack(d)
	t.mu.Unlock()
}

func (s *slot) takeBack(d *delivery) {
	if s.queue = append(s.queue, d); s.state == running {
		s.state = closing
	}
}

// pump does whatever s is ready for. It is called with the lock held, and releases it.
func (s *slot) pump() {
	t := s.table()
	defer t.mu.Unlock()
	if s.pumping {
		return
	}
	s.pumping = true
	for {
		switch {
		case s.state == exited:
			s.succeed()
		case len(s.queue) > 0 && s.state == running:
			d, p := s.queue[0], s.proc
			if s.queue[0], s.queue = nil, s.queue[1:]; len(s.queue) == 0 {
				s.queue, s.one[0] = s.one[:0], nil
			}
			t.mu.Unlock()
			taken := s.give(d, p)
			t.mu.Lock()
			s.given++
			if !taken {
				s.takeBack(d)
			}
		case len(s.queue) > 0 && s.start != nil && s.start.err != nil:
			s.refuse(s.start.err)
		default:
			s.pumping = false
			return
		}
	}
}

// give reports false if p takes no more mail.
func (s *slot) give(d *delivery, p *core.Proc) bool {
	c := d.request.Header()
	if label := c.Method.Label; label == resolveMethod.Label || label == startMethod.Label {
		ok := label == startMethod.Label || p.Accepting()
		if ok {
			s.answer(d, p)
		}
		return ok
	}
	mail := d.mail
	err := c.Give(p, &mail)
	if err != nil && !errors.Is(err, errs.NoProc) {
		d.from.Fail(err)
		return true
	}
	return err == nil
}

func (s *slot) answer(d *delivery, p *core.Proc) {
	_, reply, err := call.Open[struct{}, Ref](d.request, resolveMethod)
	if err != nil || d.request.Header().IsCast {
		d.from.Fail(errs.Unhandled)
		return
	}
	d.request.Header().Start()
	d.from.Done()
	call.Conclude(d.request, call.Ran, nil, func() error {
		*reply.Slot() = s.table().port.Export(p)
		return nil
	})
}

// refuse fails the requests in the queue. It releases the lock meanwhile.
func (s *slot) refuse(err error) {
	queue := slices.Clone(s.queue)
	s.queue, s.one[0] = nil, nil
	s.table().mu.Unlock()
	defer s.table().mu.Lock()
	for _, d := range queue {
		d.from.Fail(err)
	}
}

// succeed follows an exit. It starts the next entity if mail waits and the shard is open, and
// otherwise ends s. It may release the lock meanwhile.
func (s *slot) succeed() {
	t, sh, c := s.table(), s.shard, s.shard.claim
	last := s.proc
	s.proc, s.watch, s.stop = nil, nil, nil
	slices.SortFunc(s.queue, func(a, b *delivery) int { return cmp.Compare(a.order, b.order) })
	if sh.starts == 1<<tokenBits-1 {
		c.open.Remove(sh.index)
	}
	if len(s.queue) > 0 && c.open.Has(sh.index) {
		if s.queue[0].starts++; s.queue[0].starts > maxStarts {
			s.refuse(fmt.Errorf("it keeps exiting as soon as it has started: %w", cmp.Or(last.ExitReason(), errs.NoProc)))
			return
		}
		sh.starts++
		c.host.starts++
		token := s.rev<<tokenBits | sh.starts
		ctx, cancel := context.WithCancelCause(context.Background())
		s.state, s.start = starting, &start{cancel: cancel}
		t.loop.Go(func() { s.startEntity(ctx, token) })
		return
	}
	queue := s.queue
	s.state, s.queue = gone, nil
	changed := sh.remove(s) || c.host != nil && sh.starts == 1<<tokenBits-1
	t.mu.Unlock()
	defer t.mu.Lock()
	for _, d := range queue {
		d.from.Pass()
	}
	if changed {
		c.host.Changed()
	}
	if s.ended != nil {
		s.ended()
	}
}

func (s *slot) startEntity(ctx context.Context, token int64) {
	t, host := s.table(), s.shard.claim.host
	t.mu.Lock()
	st := s.start
	st.goroutine = gid.ID()
	t.mu.Unlock()
	timer := time.AfterFunc(host.StartTime, t.loop.SimGo(func() {
		err := fmt.Errorf("%w: it did not start within %v", errs.Timeout, host.StartTime)
		st.cancel(err)
		t.mu.Lock()
		st.err = err
		s.pump()
	}))
	var p *core.Proc
	err := errors.New("runtime.Goexit")
	defer func() {
		if v := recover(); v != nil {
			err = core.Public.Panic(v, debug.Stack())
		}
		timer.Stop()
		cause := context.Cause(ctx)
		if st.cancel(nil); err == nil {
			s.run(p)
		} else {
			s.startFailed(cmp.Or(cause, err))
		}
	}()
	p, err = host.Start(ctx, s.key, token)
}

func (s *slot) startFailed(err error) {
	t, c := s.table(), s.shard.claim
	pass := err == ErrPass //nolint:errorlint // not one that an Init has been given
	t.mu.Lock()
	if pass {
		c.open.Remove(s.shard.index)
	} else {
		s.refuse(exits.Foreign(fmt.Errorf("it did not start: %w", err)))
	}
	s.state, s.start = exited, nil
	if s.pump(); pass {
		c.host.Changed()
	}
}

// run makes p the process of s.
func (s *slot) run(p *core.Proc) {
	t := s.table()
	t.mu.Lock()
	stop := s.stop
	if s.proc, s.start, s.state = p, nil, running; stop != nil {
		s.state = closing
	}
	t.mu.Unlock()
	onExit := func(error) {
		t.mu.Lock()
		if s.state != gone {
			s.state = exited
		}
		s.pump()
	}
	watch, ok := p.Watch(onExit)
	if !ok {
		onExit(nil)
		return
	}
	t.mu.Lock()
	if s.proc == p {
		s.watch = watch
	}
	if s.pump(); stop != nil {
		stop(s, p)
	}
}
