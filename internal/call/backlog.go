package call

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/waits"
)

// A backlog is the requests that have been accepted for an address and are with no server:
// those that a server left at its exit, and those of senders that do not wait for an address
// to resolve. A goroutine delivers them in order. Whoever else sends to the address waits
// until all that was there before has gone, which keeps each sender's order.
type backlog struct {
	table     *backlogs
	key       Key
	goroutine atomic.Int64

	// Guarded by the table's lock.
	items    list.List[item]
	len      int
	appended int   // ever
	leftover *item // the latest to be put back
	waiters  core.WaitList
}

// maxBacklog bounds the futures in a backlog. What a server leaves was bounded by its
// mailbox, and what another node sends is by its window.
const maxBacklog = core.DefaultMailboxCap

type item struct {
	node   list.Node[item]
	mail   core.Mail
	ticket uint64       // zero for a leftover, which is older than any sender
	source *core.Proc   // that left it
	report *loss.Report // of that one's exit, for a cast
}

func (it *item) request() Request { return it.mail.Value.(Request) }

// backlogs are those of one loop.
type backlogs struct {
	count  atomic.Int32
	loop   *core.Loop
	ctx    context.Context // ends with the loop
	cancel context.CancelFunc

	mu      sync.Mutex
	byKey   map[Key]*backlog
	peak    int
	tickets uint64
}

// A user's own address names no loop, so its backlog is the program's.
var customBacklogs = backlogs{ctx: context.Background()}

// Close is called after the loop's last process has exited.
func (t *backlogs) Close() { t.cancel() }

// backlogsOf returns nil if a's loop has ended.
func backlogsOf(a Addr) *backlogs {
	l := LoopOf(a)
	if l == nil {
		return &customBacklogs
	}
	t, _ := core.Local(l, func() (*backlogs, error) {
		t := &backlogs{loop: l}
		t.ctx, t.cancel = context.WithCancel(context.Background())
		return t, nil
	})
	return t
}

// activeBacklogs is backlogsOf, or nil if it is known at a glance that a has none.
func activeBacklogs(a Addr) *backlogs {
	t := &customBacklogs
	if l := LoopOf(a); l != nil {
		t, _ = core.FindLocal[*backlogs](l)
	}
	if t == nil || t.count.Load() == 0 {
		return nil
	}
	return t
}

func hasBacklog(a Addr) bool {
	t := activeBacklogs(a)
	if t == nil {
		return false
	}
	key := keyOf(a)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byKey[key] != nil
}

// await waits until a's backlog has nothing older than the ticket, which it issues if that is
// zero. It reports whether there was anything.
func (t *backlogs) await(ctx context.Context, self *core.Proc, a Addr, ticket *uint64) (waited bool, err error) {
	key := keyOf(a)
	w := core.WaiterOf(ctx, self, t.loop)
	defer w.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	if *ticket == 0 {
		*ticket = t.tickets + 1
	}
	b := t.byKey[key]
	passed := func() bool { return b.len == 0 || b.items.Front().ticket >= *ticket }
	if b == nil || passed() {
		return false, nil
	}
	w.Depend(b, waits.First)
	defer b.waiters.WakeFirst()
	return true, w.Await(&t.mu, &b.waiters, "earlier mail to the address", passed)
}

// Next is waits.Dependency's.
func (b *backlog) Next(*waits.Graph) waits.Dependency { return waits.Helper(b.goroutine.Load()) }

// isName reports whether b is for one of its loop's names. Futures join such a backlog only
// when it has begun for want of a server, so they can be given to that without a wait for room.
// A wait would hide the mail behind them from a machine that is postponing them all.
func (b *backlog) isName() bool { return b.table.loop != nil && b.key.Scope == nil }

// append adds it to the back of its address's backlog, unless that has limit items or t is nil.
func (t *backlogs) append(it *item, limit int) bool {
	return t.insert(it, func(b *backlog) bool {
		if b.len >= limit || b.isName() && b.appended >= limit {
			return false
		}
		b.appended++
		t.tickets++
		it.ticket = t.tickets
		b.items.Push(&it.node, it)
		return true
	})
}

// putBack adds a leftover. It goes behind those of the same server, and ahead of the rest.
func (t *backlogs) putBack(it *item) bool {
	return t.insert(it, func(b *backlog) bool {
		var after *list.Node[item]
		if last := b.leftover; last != nil && last.source == it.source {
			after = &last.node
		} else if c := it.request().Header(); c.tries < MaxResolves {
			c.tries++
		} else {
			return false
		}
		b.items.Insert(after, &it.node, it)
		b.leftover = it
		return true
	})
}

func (t *backlogs) insert(it *item, place func(*backlog) bool) bool {
	if t == nil {
		return false
	}
	c := it.request().Header()
	key := keyOf(c.Addr)
	t.mu.Lock()
	b, known := t.byKey[key]
	if !known {
		b = &backlog{table: t, key: key}
	}
	placed := place(b)
	if placed {
		if b.len++; !c.IsCast {
			c.WaitOn(b)
		}
	}
	if placed && !known {
		if t.byKey == nil {
			t.byKey = map[Key]*backlog{}
		}
		t.byKey[key] = b
		t.peak = max(t.peak, len(t.byKey))
		t.count.Add(1)
	}
	t.mu.Unlock()
	if placed && !known {
		t.loopFor(it).Go(b.drain)
	}
	return placed
}

// loopFor returns the loop, if any, that the work on it belongs to.
func (t *backlogs) loopFor(it *item) *core.Loop {
	switch {
	case t.loop != nil:
		return t.loop
	case it.source != nil:
		return it.source.Loop()
	case it.mail.From != nil:
		return it.mail.From.Loop()
	}
	return nil
}

// next removes done, unless that is nil, and returns the first item. If there is none, the
// backlog is no more.
func (b *backlog) next(done *item) *item {
	t := b.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if done != nil {
		b.items.Remove(&done.node)
		if b.len--; b.leftover == done {
			b.leftover = nil
		}
		b.waiters.WakeFirst()
	}
	if b.len == 0 {
		delete(t.byKey, b.key)
		t.byKey = core.Shrink(t.byKey, &t.peak)
		t.count.Add(-1)
	}
	return b.items.Front()
}

func (b *backlog) drain() {
	b.goroutine.Store(gid.ID())
	it := b.next(nil)
	defer func() {
		if it == nil {
			return
		}
		// A user's Resolve has called runtime.Goexit. Another goroutine takes the rest.
		giveUp(it.request(), it.source, it.report, core.Public.Panic("runtime.Goexit", nil))
		if b.finish(it) != nil {
			b.table.loopFor(it).Go(b.drain)
		}
	}()
	for it != nil {
		if b.forward(it) {
			it = b.finish(it)
		} else {
			it = b.next(nil)
		}
	}
}

// finish is next for an item that has been delivered or has failed.
func (b *backlog) finish(it *item) *item {
	if it.report != nil {
		it.report.Close()
	}
	return b.next(it)
}

// forward delivers or fails it. It reports false, having done neither, if older mail has
// been put ahead of it meanwhile.
func (b *backlog) forward(it *item) bool {
	r := it.request()
	c, ctx := r.Header(), b.table.contextFor(r.Header())
	last, err := it.source, error(nil)
	for tries := 0; !c.Withdrawn(); tries++ {
		var p *core.Proc
		if p, err = findSafely(ctx, c.Addr); b.next(nil) != it {
			return false
		}
		if err == nil && (p == last || p == nil || tries == MaxResolves) {
			err = errs.NoProc
		}
		if err != nil {
			break
		}
		last = p
		if err = b.deliver(ctx, it, p); err == nil {
			return true
		}
		if !errors.Is(err, errs.NoProc) {
			break
		}
	}
	giveUp(r, last, it.report, err)
	return true
}

// findSafely keeps a panic in a user's Resolve from ending the program.
func findSafely(ctx context.Context, a Addr) (p *core.Proc, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = core.Public.Panic(v, nil)
		}
	}()
	if err := core.Err(ctx); err != nil {
		return nil, err
	}
	return find(ctx, a)
}

func (b *backlog) deliver(ctx context.Context, it *item, p *core.Proc) (err error) {
	c := it.request().Header()
	s := Sending{Mail: it.mail, Call: c}
	if !c.IsCast {
		c.WaitOn(nil)
	}
	if _, foreign := it.mail.Value.(*RemoteRequest); !foreign && it.source == nil && !b.isName() {
		err = s.deliver(ctx, core.From(ctx), p)
	} else if err = s.setServer(p); err == nil {
		err = p.Force(&s.Mail)
	}
	switch {
	case c.IsCast:
	case err == nil: // its caller may now wait for a server that already waits for it
		waits.Follow(c, waits.Probe{})
	default:
		c.WaitOn(b)
	}
	return err
}

// contextFor returns the context under which c's address is resolved.
func (t *backlogs) contextFor(c *Call) context.Context {
	if !c.IsCast {
		return c.Ctx
	}
	ctx := &castResolving{Context: t.ctx, values: context.WithoutCancel(c.Ctx)}
	if c.From != nil {
		ctx.self = c.From.Loop().StandIn()
	}
	return ctx
}

// castResolving has the values of a cast's sender, and outlives that.
type castResolving struct {
	context.Context
	values context.Context
	self   *core.Proc
}

func (c *castResolving) Value(key any) any {
	if _, ok := key.(core.ProcKey); ok {
		return c.self
	}
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.values.Value(key)
}

// drop sees to a request that p, its server, will not start.
func drop(r Request, p *core.Proc) {
	c := r.Header()
	if back := c.returner(); back != nil {
		back.Return()
		return
	}
	var report *loss.Report
	switch {
	case c.Withdrawn() || !c.IsCast:
	case p.Exiting():
		report = p.Lost()
		report.Hold()
	default:
		report = p.Loop().Lost().Open(p.Log)
	}
	if !c.Withdrawn() && c.Addr != nil && backlogsOf(c.Addr).putBack(&item{mail: MailOf(r), source: p, report: report}) {
		return
	}
	if giveUp(r, p, report, errs.NoProc); report != nil {
		report.Close()
	} else if !c.Withdrawn() && p.Exiting() {
		p.Loop().Lost().Count(1)
	}
}

// giveUp ends a request that no server has started, for err. The last server that it was
// for may be nil. So may the report, unless a server left the request and it is a cast.
func giveUp(r Request, last *core.Proc, report *loss.Report, err error) {
	c := r.Header()
	if f, ok := r.(*RemoteRequest); ok {
		f.Origin.Done()
	}
	gone := errors.Is(err, errs.NoProc)
	switch {
	case c.Withdrawn():
	case c.IsCast:
		if report == nil {
			report = LoopOf(c.Addr).Lost().Open(LoopOf(c.Addr).Logger)
			defer report.Close()
			err = fmt.Errorf("%v: %w", c.Addr, err)
		} else if gone {
			err = nil
		}
		lose(r, report, err)
	case c.claim() != nil:
	case gone && last != nil:
		c.state.Or(missed)
		c.answer(last.Exited())
	default:
		c.answer(err)
	}
}

// lose releases and reports a cast.
func lose(r Request, report *loss.Report, cause error) {
	release(r.Buf())
	report.Add(r.Header().Method.Label, SourceOf(r), cause)
}
