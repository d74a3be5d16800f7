package placement

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/waits"
)

// A load is an amount of mail.
type load struct{ count, bytes int64 }

func (l load) under(limit load) bool { return l.count < limit.count && l.bytes < limit.bytes }

// Casts and futures wait for room while their stream, or all streams, hold this much. A caller
// that waits for its answer has only one request, and needs no room in its stream.
var (
	streamLimit = load{core.DefaultMailboxCap, core.DefaultMailboxBytes}
	routerLimit = load{1 << 20, 1 << 30}
)

// maxIdle is the number of empty streams that are kept. One that is forgotten costs its next
// request a visit to each older claim.
const maxIdle = 1 << 16

// The methods that a Table answers for a holder, with its Ref. Both start it. Only
// resolveMethod waits for a holder that is exiting to be replaced.
var resolveMethod, startMethod = newMethod("$resolve"), newMethod("$start")

func newMethod(label string) *call.Method {
	m := &call.Method{Idempotent: true}
	m.Init(label, false, false)
	return m
}

// A Router has the streams of one member of a cluster.
type Router struct {
	gateway  *core.Proc
	loop     *core.Loop
	dir      Directory
	patience time.Duration
	ctx      context.Context
	cancel   context.CancelFunc

	mu      sync.Mutex
	streams map[Dest]*stream
	peak    int
	idle    list.List[stream] // least recently used first
	idles   int
	held    load
	casts   int
	lost    int // casts, ever
	room    core.WaitList
	flushed Cond
	closed  error
}

// NewRouter returns a Router whose requests wait for a holder for patience at most. The
// gateway is call.Router's.
func NewRouter(gateway *core.Proc, dir Directory, patience time.Duration) *Router {
	r := &Router{gateway: gateway, loop: gateway.Loop(), dir: dir, patience: patience, streams: map[Dest]*stream{}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

// Flush waits until every cast that has been accepted is with its server, and from then on
// refuses requests with reason. It returns how many casts were left when ctx ended.
func (r *Router) Flush(ctx context.Context, reason error) (left int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = reason
	r.room.WakeAll()
	_ = r.flushed.Wait(ctx, r.loop, &r.mu, Forever, "casts to be taken", func() bool { return r.casts == 0 })
	return r.casts
}

// Load returns how many requests no server has yet taken, and how many casts r has ever given up on.
func (r *Router) Load() (waiting, lost int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return int(r.held.count), r.lost
}

// Close follows Flush, and fails the requests that still wait for a holder.
func (r *Router) Close() { r.cancel() }

// An Addr is a destination as a call.Router.
type Addr struct {
	Router *Router
	Dest   Dest
}

// String names the destination in errors and logs.
func (a *Addr) String() string { return a.Dest.String() }

func (d Dest) String() string {
	if d.Kind == "" {
		return "name " + strconv.Quote(d.Key)
	}
	return "entity " + strconv.Quote(d.Kind+"/"+d.Key)
}

// Gateway is call.Router's.
func (a *Addr) Gateway() *core.Proc { return a.Router.gateway }

// Route is call.Router's.
func (a *Addr) Route(ctx context.Context, self *core.Proc, req call.Request, size int, sync bool) error {
	it := &item{Request: req, size: int64(size), sync: sync}
	if req.Header().UseCold(&it.cold); req.Header().IsCast {
		if err := a.checkCast(ctx, self, it); err != nil {
			return err
		}
	}
	return a.Router.accept(ctx, self, a.Dest, it)
}

// checkCast finds the errors that a cast's sender would otherwise never learn of: that there is no
// such holder, that it does not start, or that the request cannot cross to it.
func (a *Addr) checkCast(ctx context.Context, self *core.Proc, it *item) (err error) {
	r := a.Router
	r.mu.Lock()
	at, settled := r.locate(a.Dest)
	r.mu.Unlock()
	if !settled {
		// The start may be waiting for this very sender, whose cast can simply follow it.
		if _, err := a.ask(ctx, self, startMethod); err != nil && !errors.Is(err, errs.Deadlock) {
			return err
		}
		r.mu.Lock()
		at, _ = r.locate(a.Dest)
		r.mu.Unlock()
	}
	if port, local := r.dir.Reach(at.Node); local == nil {
		if it.encoded, err = port.Encode(it.Request); err == nil {
			it.size = int64(it.encoded.Size())
		}
	}
	return err
}

// locate returns where d's mail goes now, if that is known. It reports whether a holder has taken
// mail there, or earlier mail is on its way. The lock is held.
func (r *Router) locate(d Dest) (at Place, settled bool) {
	s := r.streams[d]
	if s == nil {
		at, _ = r.dir.Next(d, 0)
		return at, false
	}
	if s.flying > 0 {
		return s.at, true
	}
	at, _ = r.dir.Next(d, s.passed)
	return at, s.held.count > 0 || at.Node != 0 && at == s.confirmed
}

func (r *Router) accept(ctx context.Context, self *core.Proc, d Dest, it *item) error {
	r.mu.Lock()
	s := r.use(d)
	if r.closed != nil || !s.hasRoom(it.sync) {
		s.users++
		r.mu.Unlock()
		return s.acceptLater(ctx, self, it)
	}
	s.add(it)
	s.pump()
	return nil
}

// acceptLater is accept after a wait for room.
func (s *stream) acceptLater(ctx context.Context, self *core.Proc, it *item) (err error) {
	r := s.router
	w := core.WaiterOf(ctx, self, r.loop)
	w.Depend(s, waits.First)
	r.mu.Lock()
	for err == nil && r.closed == nil && !s.hasRoom(it.sync) {
		line, ready := &s.room, func() bool { return r.closed != nil || s.held.under(streamLimit) }
		if !r.held.under(routerLimit) {
			line, ready = &r.room, func() bool { return r.closed != nil || r.held.under(routerLimit) }
		}
		err = w.Await(&r.mu, line, "room for "+s.dest.String(), ready)
		line.WakeFirst()
	}
	if s.users--; err == nil {
		err = r.closed
	}
	if err == nil {
		s.add(it)
	}
	r.mu.Unlock()
	w.Close()
	r.mu.Lock()
	s.pump()
	return err
}

// use returns d's stream, which the caller must pump. The lock is held.
func (r *Router) use(d Dest) *stream {
	s := r.streams[d]
	if s == nil {
		s = &stream{router: r, dest: d}
		r.streams[d] = s
		r.peak = max(r.peak, len(r.streams))
	} else if r.idle.Remove(&s.node) {
		r.idles--
	}
	return s
}

// rest lists a stream that has become empty. The lock is held.
func (r *Router) rest(s *stream) {
	if s.node.Linked() || r.streams[s.dest] != s {
		return
	}
	r.idle.Push(&s.node, s)
	if r.idles++; r.idles > maxIdle {
		r.idles--
		delete(r.streams, r.idle.Pop().dest)
		r.streams = core.Shrink(r.streams, &r.peak)
	}
}

// Find returns the holder, starting it if need be. What was sent to a before is in its mailbox
// by then.
func (a *Addr) Find(ctx context.Context) (*core.Proc, error) {
	r, self := a.Router, core.From(ctx)
	self.SimYield()
	var p *core.Proc
	r.mu.Lock()
	if s := r.streams[a.Dest]; s != nil && s.async == 0 && r.closed == nil {
		if at, _ := r.locate(a.Dest); at == s.holderAt {
			p = s.holder
		}
	}
	r.mu.Unlock()
	if p.Accepting() && watched(p) {
		return p, nil
	}
	ref, err := a.ask(ctx, self, resolveMethod)
	if err != nil {
		return nil, fmt.Errorf("cluster: %v: %w", a, err)
	}
	port, _ := r.dir.Reach(0)
	p = port.Import(ref)
	watched(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.streams[a.Dest]; s != nil && s.confirmed.Node == ref.Node {
		s.holder, s.holderAt = p, s.confirmed
	}
	return p, nil
}

// watched makes sure that p's exit will be known here.
func watched(p *core.Proc) bool { return !p.IsProxy() || p.Remote().Watch() == nil }

// ask calls one of the Table's own methods.
func (a *Addr) ask(ctx context.Context, self *core.Proc, m *call.Method) (Ref, error) {
	c := call.New[struct{}, Ref](ctx, self, m, a, false)
	s := call.Sending{Call: &c.Call, Sync: true}
	s.Load(c, nil)
	err := call.Target{Addr: a}.Send(ctx, self, &s)
	if err == nil && !c.Answered() {
		err = c.Await(ctx, self)
	}
	if err != nil {
		return Ref{}, err
	}
	return c.Resp, c.Result()
}
