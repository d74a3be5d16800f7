package durable

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// window bounds the calls that a client has sent and not seen answered. Others wait in its mailbox.
const window = 1024

// A client takes this node's calls to one server. When one fails on the way, it waits for the
// others to come back and then sends the failed ones again, in order.
type client struct {
	run   *run
	kind  *kind
	id    ID
	p     *core.Proc
	ctx   context.Context // p's, which a stop does not end
	calls call.Calls
	used  bool // since the last look at whether it is idle

	wakeQueued atomic.Bool

	mu             sync.Mutex
	pending        list.List[pendingCall] // in order
	flying, failed int                    // of those
	rounds         int                    // of sending again, since the last answer
	waiters        core.WaitList
}

// A pendingCall is a caller's call that has no answer yet.
type pendingCall struct {
	node   list.Node[pendingCall]
	client *client
	outer  call.Request
	req    request

	firstCold call.Cold // lent to the first attempt

	// Guarded by the client's lock.
	inner   *call.Typed[request, response] // the attempt in flight, or nil
	crashes int
}

func startClient(r *run, k *kind, id ID) (*core.Proc, error) {
	c := &client{run: r, kind: k, id: id}
	o := core.Options{Server: c, Kind: "durable client", BeforeRun: func(p *core.Proc) {
		c.p, c.ctx = p, context.WithoutCancel(p.Context())
		p.AtExit(c.exit)
		p.AfterTurn(max(k.idle, minIdleCheck), step(c.checkIdle))
	}}
	r.child(id.String())(&o)
	return core.Spawn(context.Background(), c, &o)
}

// A step is a function as a core.Turn.
type step func() error

func (f step) Run(*core.Proc) error { return f() }
func (step) Drop(*core.Proc)        {}

func (c *client) Calls() *call.Calls   { return &c.calls }
func (c *client) Release(p *core.Proc) { c.calls.Release(p) }

func (c *client) Handle(p, from *core.Proc, b buf.Buf, v any) error {
	call.Unexpected(p, pidOf(from), b, v)
	return nil
}

func (c *client) checkIdle() error {
	if !c.used && !c.calls.Owes() && c.p.CloseIfEmpty() {
		return proc.ErrDone
	}
	c.used = false
	c.p.AfterTurn(max(c.kind.idle, minIdleCheck), step(c.checkIdle))
	return nil
}

func (c *client) exit(error) {
	_ = c.catchUp(0) // which only a kill cuts short
	for _, e := range c.list() {
		(*leaver)(e).Left()
	}
	c.run.clients.remove(c.id, c.p)
}

// Serve is call.Server's.
func (c *client) Serve(_ *core.Proc, r call.Request) error {
	c.used = true
	h := r.Header()
	if h.IsCast { // to the PID, so its sender has not waited for the store
		if err := (&address{system: c.run.System, kind: c.kind, id: c.id}).Keep(c.ctx, r); err != nil {
			call.Reject(r, err)
		}
		return nil
	}
	if !h.Start() {
		return nil
	}
	body, err := c.kind.encodeRequest(r)
	if err != nil {
		call.Reject(r, err)
		return nil
	}
	c.calls.End(h, false)
	if err := c.catchUp(window - 1); err != nil {
		return err
	}
	until := time.Now().Add(maxResend)
	if deadline, ok := h.Ctx.Deadline(); ok {
		until = earlier(until, deadline)
	}
	e := &pendingCall{client: c, outer: r, req: request{
		Store: c.run.storeID, Session: c.run.session, Seq: c.run.seq.Add(1), Until: until.Add(maxSkew).Unix(),
		Method: h.Method.Label, Body: body,
	}}
	h.WaitOn(e)
	h.SetRemote((*leaver)(e))
	c.send(e)
	return nil
}

// send makes an attempt at e, which is new or has failed.
func (c *client) send(e *pendingCall) {
	h := e.outer.Header()
	inner := call.New[request, response](h.Ctx, h.From, methodOf(callMethod), nil, false)
	cold := &e.firstCold
	if e.req.Attempt > 0 {
		cold = new(call.Cold)
	}
	inner.Listen(e, cold)
	c.mu.Lock()
	switch {
	case !h.Open():
		c.remove(e)
		c.mu.Unlock()
		return
	case e.node.Linked():
		c.failed--
	default:
		c.pending.Push(&e.node, e)
	}
	e.req.Attempt++
	inner.Req = e.req
	inner.Req.Floor = c.pending.Front().req.Seq
	if before := e.node.Prev(); before != nil {
		inner.Req.After = before.req.Seq
	}
	e.inner, c.flying = inner, c.flying+1
	c.mu.Unlock()

	to, err := c.run.locate(c.kind, c.id)
	if err != nil {
		inner.Resp.Outcome = answered
		inner.Fail(err)
		return
	}
	target := call.Target{Addr: to}
	if pid, ok := to.(proc.PID); ok {
		target = call.Target{Proc: procOf(pid)}
	}
	inner.Addr = target.Addr
	s := call.Sending{Call: &inner.Call}
	s.Load(inner, nil)
	if err := target.Send(borrowed{h.Ctx, c.p}, c.p, &s); err != nil {
		inner.Fail(err)
		return
	}
	if h.From != nil { // the caller may have begun its wait before the chain was whole
		waits.Follow(h, waits.Probe{})
	}
}

// A borrowed context is a caller's, for a wait of the process p.
type borrowed struct {
	context.Context
	p *core.Proc
}

func (b borrowed) Value(key any) any {
	if _, ok := key.(core.ProcKey); ok {
		return b.p
	}
	return b.Context.Value(key)
}

// OnAnswer is call.Listener's. It runs on the goroutine that answers the attempt.
func (e *pendingCall) OnAnswer() {
	c := e.client
	c.mu.Lock()
	inner := e.inner
	resp := inner.Resp
	final, err := resp.Outcome.result(inner.Result())
	if resp.Outcome == crashed {
		e.crashes++
	}
	final = final || resp.Outcome == storeFailed && c.run.stopping.Load() || e.crashes == maxCrashes || time.Now().Unix() > e.req.Until
	if final {
		c.remove(e)
		c.rounds = 0
	} else {
		e.req.Doubt = e.req.Doubt || resp.Outcome == unanswered
		c.flying, c.failed = c.flying-1, c.failed+1
		c.waiters.WakeAll()
	}
	e.inner = nil
	first := !final && c.failed == 1
	c.mu.Unlock()

	switch {
	case final:
		call.Conclude(e.outer, call.Ran, err, func() error {
			if _, slot := e.outer.Slots(); resp.Body != nil {
				if bad := decode(resp.Body, slot); err == nil {
					return bad
				}
			}
			return err
		})
	case first:
		c.p.SignalTurn(nil, step(func() error { return c.catchUp(window) }))
	}
}

// Next is waits.Dependency's.
func (e *pendingCall) Next(*waits.Graph) waits.Dependency {
	c := e.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.inner != nil {
		return &e.inner.Call
	}
	return c.p
}

// catchUp returns once no call has failed, and at most limit are pending.
func (c *client) catchUp(limit int) error {
	for {
		c.mu.Lock()
		caughtUp, resend := c.failed == 0 && c.flying <= limit, c.failed > 0 && c.flying == 0
		c.mu.Unlock()
		var err error
		switch {
		case caughtUp:
			return nil
		case resend:
			err = c.resend()
		default:
			err = c.wait(core.Deadline{When: xtc.Forever}, func() bool { return c.flying == 0 || c.failed == 0 && c.flying <= limit })
		}
		if err != nil {
			return err
		}
	}
}

// wait returns when ready holds or the deadline passes.
func (c *client) wait(deadline core.Deadline, ready func() bool) error {
	w := core.WaiterOf(c.ctx, c.p, c.run.loop)
	defer w.Close()
	w.Depend(c, waits.Never)
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = w.AwaitUntil(&c.mu, &c.waiters, deadline, "earlier calls", ready)
	return w.Err()
}

// Next is waits.Dependency's: a client that waits does so for its calls in flight.
func (c *client) Next(*waits.Graph) (last waits.Dependency) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := range c.pending.All {
		if e.inner != nil {
			last = &e.inner.Call
		}
	}
	return last
}

// resend sends the pending calls again, which have all failed. From the second round it
// pauses first, for up to a second.
func (c *client) resend() error {
	c.mu.Lock()
	rounds := c.rounds
	c.rounds++
	c.mu.Unlock()
	if rounds > 0 {
		deadline := c.run.loop.Deadline(backoff.Jitter(backoff.After(rounds, 5*time.Millisecond, time.Second), c.run.loop.Rand()))
		if err := c.wait(deadline, func() bool { return c.failed == 0 }); err != nil {
			return err
		}
	}
	for _, e := range c.list() {
		c.run.stats.retries.Add(1)
		c.send(e)
	}
	return core.ErrOf(c.ctx, c.p)
}

func (c *client) list() (all []*pendingCall) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := range c.pending.All {
		all = append(all, e)
	}
	return all
}

// remove takes e out of the pending calls, if it is there. The lock is held.
func (c *client) remove(e *pendingCall) {
	switch {
	case !c.pending.Remove(&e.node):
	case e.inner != nil:
		c.flying--
	default:
		c.failed--
	}
	c.waiters.WakeAll()
}

// A leaver is a pendingCall as a call.RemoteCall, which hears at once that its caller has left.
type leaver pendingCall

func (*leaver) Next(*waits.Graph) waits.Dependency { return nil }
func (*leaver) SendProbe(waits.Probe)              {}

func (e *leaver) Left() {
	c := e.client
	c.mu.Lock()
	inner := e.inner
	if inner == nil {
		c.remove((*pendingCall)(e))
	}
	c.mu.Unlock()
	// If the attempt has been answered instead, OnAnswer or the next send removes it.
	if inner != nil && inner.Leave() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.remove((*pendingCall)(e))
	}
}

// wakeTimeout bounds the time for which a wake holds up calls.
const wakeTimeout = 5 * time.Second

// wake has the client wake its server, and reports false if it has exited.
func (c *client) wake() bool {
	return c.wakeQueued.Swap(true) || c.p.SignalTurn(nil, step(c.sendWake))
}

func (c *client) sendWake() error {
	c.used = true
	c.wakeQueued.Store(false)
	timeout := wakeTimeout
	if c.run.stopping.Load() { // there may be no host left
		timeout /= 20
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	for range 2 { // the server may just have been idle
		if to, err := c.run.locate(c.kind, c.id); err != nil || !errors.Is(wakeMethod.Cast(ctx, to, false), xtc.ErrNoProc) {
			break
		}
	}
	return nil
}
