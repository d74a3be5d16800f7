package placement

import (
	"cmp"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/waits"
)

// maxLosses ends an idempotent request, in case it is what breaks the links.
const maxLosses = 10

// A stream that holds this much asks to hear of each call as soon as it is taken, so that those
// with a deferred reply do not use up its room.
var urgentAt = load{streamLimit.count / 4, streamLimit.bytes / 4}

// A stream is the requests for one destination that no server has taken, in order. The
// router's lock guards it.
type stream struct {
	router *Router
	dest   Dest
	node   list.Node[stream] // while it is idle

	items list.List[item]
	next  *item // the first to send, unless some have come back
	held  load
	async int64 // casts and futures among those
	room  core.WaitList
	users int // senders that wait for room

	passed    int64 // the claims up to this revision will never run the key
	at        Place // where the flying items are
	link      Link  // to there, or nil if table is set
	table     *Table
	flying    int
	returned  bool // so nothing more is sent until none is flying
	pumping   bool
	searching bool

	// Since a server last took anything.
	stalled     time.Time
	tries       int
	unreachable Place
	cause       error

	confirmed Place      // where one did
	holder    *core.Proc // as Find last learned it
	holderAt  Place
}

// An item is a request in a stream. As mail for a local server it is its own receipt.
type item struct {
	call.Request
	stream  *stream
	node    list.Node[item]
	size    int64
	sync    bool    // its caller sends nothing more until it is answered
	encoded Encoded // of a cast
	cold    call.Cold

	// Guarded by the router's lock.
	since  time.Time // when it was first held up, or zero
	flying bool
	losses int // of a link that it may have crossed, so that it may have run
}

func (s *stream) hasRoom(sync bool) bool {
	return (sync || s.held.under(streamLimit)) && s.router.held.under(routerLimit)
}

func (s *stream) add(it *item) {
	it.stream = s
	s.items.Push(&it.node, it)
	if s.next == nil {
		s.next = it
	}
	if s.count(it, 1); s.returned || s.searching {
		s.delay(it)
	}
}

// delay notes that it waits for the stream, rather than for a server.
func (s *stream) delay(it *item) {
	if it.since.IsZero() {
		it.since = time.Now()
	}
	it.Header().WaitOn(s)
}

func (s *stream) remove(it *item) {
	if s.next == it {
		s.next = it.node.Next()
	}
	s.items.Remove(&it.node)
	s.count(it, -1)
	s.room.WakeFirst()
	s.router.room.WakeFirst()
}

// giveUp is remove for a request that is about to fail.
func (s *stream) giveUp(it *item) {
	s.remove(it)
	if c := it.Header(); c.IsCast && !c.Method.Hint {
		s.router.lost++
	}
}

func (s *stream) count(it *item, n int64) {
	r := s.router
	s.held = load{s.held.count + n, s.held.bytes + n*it.size}
	r.held = load{r.held.count + n, r.held.bytes + n*it.size}
	if !it.sync {
		s.async += n
	}
	if it.Header().IsCast {
		if r.casts += int(n); r.casts == 0 {
			r.flushed.Broadcast()
		}
	}
}

// Next is waits.Dependency's: a stream is held up by the first request that it has out.
func (s *stream) Next(*waits.Graph) waits.Dependency {
	s.router.mu.Lock()
	defer s.router.mu.Unlock()
	for it := s.items.Front(); it != nil && s.flying > 0; it = it.node.Next() {
		if it.flying {
			return it.Header()
		}
	}
	return nil
}

// pump sends what can be sent. It is called with the lock held, and releases it.
func (s *stream) pump() {
	r := s.router
	defer r.mu.Unlock()
	if s.pumping {
		return
	}
	s.pumping = true
	for s.ready() {
		it := s.next
		s.next, it.flying = it.node.Next(), true
		s.flying++
		at, link, table, urgent, delayed := s.at, s.link, s.table, !s.held.under(urgentAt), !it.since.IsZero()
		if delayed {
			it.Header().WaitOn(nil)
		}
		r.mu.Unlock()
		it.send(at, link, table, urgent)
		if delayed { // its sender may now wait for a server that already waits for it
			waits.Follow(it.Header(), waits.Probe{})
		}
		r.mu.Lock()
	}
	if s.pumping = false; s.held.count == 0 && s.users == 0 && !s.searching {
		s.link, s.table = nil, nil
		r.rest(s)
	}
}

// ready reports whether s.next can be sent to s.at. If there is nowhere to send, it begins a search.
func (s *stream) ready() bool {
	if s.flying > 0 || s.searching {
		return s.next != nil && !s.returned && !s.searching
	}
	if s.next, s.returned = s.items.Front(), false; s.next == nil {
		return false
	}
	at, ok := s.router.dir.Next(s.dest, s.passed)
	if ok && at != s.unreachable && s.router.ctx.Err() == nil {
		var port Port
		var err error
		if port, s.table = s.router.dir.Reach(at.Node); s.table == nil {
			s.link, err = port.Open(at.Node)
		}
		if s.at = at; err == nil {
			return true
		}
		s.unreachable, s.cause = at, err
	}
	if s.searching = true; s.stalled.IsZero() {
		s.stalled = time.Now()
	}
	for it := range s.items.All {
		s.delay(it)
	}
	s.router.loop.Go(s.search)
	return false
}

func (it *item) send(at Place, link Link, table *Table, urgent bool) {
	s, c := it.stream, it.Header()
	switch {
	case c.Withdrawn():
		it.Settle(Failed, errs.Closed)
	case table != nil:
		var m core.Mail
		core.LoadTurn(&m, c.From, it, int(it.size))
		table.Deliver(at, s.dest.Key, it.Request, core.WithReceipt(m), (*localSource)(it))
	default:
		link.Send(at, s.dest.Key, it.Request, it.encoded, urgent || c.IsCast, it)
	}
}

// search waits once for the directory, and fails the requests that can wait no longer.
func (s *stream) search() {
	r := s.router
	r.mu.Lock()
	q := Search{Dest: s.dest, After: s.passed, Unreachable: s.unreachable, Tries: s.tries}
	asked := s.held.count // the directory's answer may be too old for those that come later
	r.mu.Unlock()

	err := r.dir.Await(r.ctx, q)

	r.mu.Lock()
	if r.ctx.Err() != nil {
		err, asked = r.closed, s.held.count
	}
	if err != nil {
		s.confirmed, s.passed = Place{}, 0
	}
	late := fmt.Errorf("no holder answered within %v: %w", r.patience, cmp.Or(s.cause, errs.Timeout))
	var failed []*item
	var causes []error
	var next *item
	for it := s.items.Front(); it != nil; it, asked = next, asked-1 {
		next = it.node.Next()
		cause := err
		if err == nil || asked <= 0 {
			if cause = late; !it.Header().Withdrawn() && min(time.Since(it.since), time.Since(s.stalled)) < r.patience {
				continue
			}
		}
		failed, causes = append(failed, it), append(causes, cause)
		s.giveUp(it)
	}
	r.mu.Unlock()
	s.fail(failed, causes)

	r.mu.Lock()
	s.searching, s.unreachable = false, Place{}
	s.tries++
	s.pump()
}

// fail ends requests that have left s, each for its cause.
func (s *stream) fail(items []*item, causes []error) {
	var report *loss.Report
	for i, it := range items {
		c := it.Header()
		switch {
		case c.IsCast && c.Method.Hint:
		case c.IsCast:
			if report == nil {
				report = s.router.loop.Lost().Open(s.router.loop.Logger)
				defer report.Close()
			}
			cause := fmt.Errorf("%v: %w", s.dest, causes[i])
			if it.losses > 0 {
				cause = fmt.Errorf("%w; some may have been handled", cause)
			}
			report.Add(c.Method.Label, nil, cause)
			if b := it.Buf(); b != nil {
				b.Release()
			}
		case it.losses > 0:
			call.Conclude(it.Request, call.Ran, causes[i], nil)
		default:
			call.Conclude(it.Request, call.Refused, causes[i], nil)
		}
	}
}

// Settle is Sender's.
func (it *item) Settle(o Outcome, err error) {
	s, c := it.stream, it.Header()
	r := s.router
	r.mu.Lock()
	if o == Unknown {
		if it.losses++; !c.Method.Idempotent || it.losses == maxLosses {
			o = Failed
		}
	}
	switch {
	case it.flying:
		it.flying = false
		s.flying--
	case o == Unknown: // it had been taken, and joins whichever stream there is by now
		r.mu.Unlock()
		it.sendAgain()
		return
	case o == Failed:
		r.mu.Unlock()
		s.fail([]*item{it}, []error{err})
		return
	default:
		r.mu.Unlock()
		return
	}
	switch o {
	case Taken:
		s.confirmed, s.stalled, s.tries, s.cause = s.at, time.Time{}, 0, nil
		s.remove(it)
	case Failed:
		s.giveUp(it)
	case Passed:
		s.passed = max(s.passed, s.at.Rev)
	default:
		s.unreachable, s.cause = s.at, err
	}
	if o != Taken && o != Failed {
		for later := s.next; later != nil && !s.returned; later = later.node.Next() {
			s.delay(later)
		}
		s.returned = true
		s.delay(it)
		it.recall()
	}
	if s.pump(); o == Failed {
		s.fail([]*item{it}, []error{err})
	}
}

// recall makes a call that has come back its caller's again, unless it may have run. If the
// caller has left meanwhile, fail releases the request.
func (it *item) recall() {
	if c := it.Header(); !c.IsCast {
		if c.SetRemote(nil); it.losses == 0 {
			c.Recall()
		}
	}
}

func (it *item) sendAgain() {
	r := it.stream.router
	again := &item{Request: it.Request, size: it.size, sync: it.sync, encoded: it.encoded, losses: it.losses}
	r.mu.Lock()
	s := r.use(it.stream.dest)
	again.recall()
	s.add(again)
	s.delay(again)
	s.pump()
}

// Receipt is core.Receipter's. The methods from here to Done are those of mail with a receipt.
func (it *item) Receipt() core.Receipt { return it }

func (it *item) Recorded() (fmt.Stringer, uint64) { return it.Header().Recorded() }

func (it *item) MethodName() string { return it.Header().Method.Label }
func (it *item) Withdrawn() bool    { return it.Header().Withdrawn() }
func (it *item) Resume() bool       { return true }
func (it *item) Postpone()          {}
func (it *item) Done()              { it.Settle(Taken, nil) }

// A localSource is an item as a Source.
type localSource item

func (it *localSource) Pass()          { (*item)(it).Settle(Passed, nil) }
func (it *localSource) Fail(err error) { (*item)(it).Settle(Failed, err) }
func (it *localSource) Done()          { (*item)(it).Done() }
