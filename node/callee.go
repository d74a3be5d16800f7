package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// maxMethods bounds the methods that a link remembers.
const maxMethods = 1024

// An inCall is a call or a cast from another node, and stands in for its caller.
type inCall struct {
	call.RemoteRequest
	cold        call.Cold
	room        receipt
	link        *link
	id          uint64
	owesReceipt atomic.Bool        // see acknowledge
	urgent      bool               // of a routed one
	returned    bool               // it is this node's own, and has come back
	address     string             // for the node that it is passed on to
	follows     string             // if it is to be returned, the peer's number for its address
	cancel      context.CancelFunc // if it has a deadline
	origin      origin             // of the request
	replyOrigin origin             // of a response that is passed on
	small       [48]byte
}

func (t *callTable) onCall(rec *record) error {
	if rec.flags&flagReturned != 0 {
		return t.onReturned(rec)
	}
	l := t.link
	c := &inCall{link: l, id: rec.id, origin: rec.origin}
	c.IsCast = rec.flags&flagCast != 0
	var offer uint64
	if c.IsCast {
		offer = rec.id
	} else if err := t.serve(c); err != nil {
		return err
	}
	if err := l.windows.admit(rec, &c.room, offer); err != nil {
		return err
	}
	c.read(rec)
	_, local := l.node.localKey(rec.to)
	to := c.room.in.to
	holder := to
	switch {
	case local && rec.to.Serial == 0 && !c.IsCast:
		t.serveWhereis(c)
		return nil
	case !local:
		c.address = rec.address
	case c.IsCast && rec.flags&flagFollows != 0:
		c.follows, c.room.in.follows = rec.address, true
		c.WaitOn((*followingCast)(c))
	case rec.address != "":
		c.Addr = proc.Named((*xtc.Loop)(l.node.loop), rec.address)
		holder = l.node.loop.Whereis(rec.address) // the one that the peer knows may have given the name up
	}
	if err := c.Deliver(holder); err != nil && c.room.in.follows && errors.Is(err, errs.NoProc) {
		c.room.in.refuseLate(c)
	} else if err != nil {
		c.refuse(err, to == nil && !local || to.IsProxy() && !to.Stopped())
	} else if c.Addr != nil && !to.Accepting() {
		l.watches.watch(rec.to, to, false) // so that the peer asks for the name's next holder
	}
	return nil
}

// read fills in the request of c, which has its room.
func (c *inCall) read(rec *record) {
	l := c.link
	ctx := context.Background()
	if rec.meta != nil {
		ctx = context.WithValue(ctx, call.MetadataKey{}, rec.meta)
	}
	if rec.timeout != 0 && !c.IsCast {
		ctx, c.cancel = context.WithTimeout(ctx, time.Duration(rec.timeout))
	}
	c.Method, c.Ctx, c.From, c.Origin = l.reader.method(rec), ctx, l.reader.senderOf(rec.from), (*callReceipt)(c)
	c.Listen(c, &c.cold)
	c.SetID(rec.trace)
	if rec.flags&flagReqBuf != 0 {
		c.Body = l.reader.bodyFor(&c.room, rec)
	} else {
		c.Encoded = append(c.small[:0], rec.value...)
	}
}

// refuse ends a call that its process has not taken, and may have been out of reach of.
func (c *inCall) refuse(err error, outOfReach bool) {
	in := c.room.in
	c.room.Done()
	switch {
	case !errors.Is(err, errs.NoProc):
		c.SetServer(in.to)
		call.Reject(&c.RemoteRequest, err)
	case c.IsCast:
		c.Body.Release()
		c.link.reader.lose(in, c.Method.Label)
	case outOfReach:
		call.Reject(&c.RemoteRequest, errs.NodeDown)
	default:
		c.Addr = nil
		call.Conclude(&c.RemoteRequest, call.Missed, &proc.ExitError{PID: pidOf(c.link.node.resolve(in.ref)), Reason: in.to.ExitReason()}, nil)
	}
}

// serve enters c in l's table.
func (t *callTable) serve(c *inCall) error {
	t.link.route.mu.Lock()
	defer t.link.route.mu.Unlock()
	// A call that has timed out stays a moment longer here than at its caller.
	if c.id == 0 || t.in[c.id] != nil || len(t.in) >= 2*maxCalls {
		return violation("call %d is zero, open already or one too many", c.id)
	}
	t.in[c.id] = c
	return nil
}

func (rd *reader) method(rec *record) *call.Method {
	reqBuf, respBuf := call.IsBuf(rec.flags&flagReqBuf != 0), call.IsBuf(rec.flags&flagRespBuf != 0)
	m := rd.methods[string(rec.name)]
	if m == nil || m.ReqBuf != reqBuf || m.RespBuf != respBuf {
		m = new(call.Method)
		m.Init(string(rec.name), reqBuf, respBuf)
		if rd.methods == nil || len(rd.methods) == maxMethods {
			rd.methods = map[string]*call.Method{}
		}
		rd.methods[m.Label] = m
	}
	return m
}

// A callReceipt is an inCall as a call.Origin.
type callReceipt inCall

func (c *callReceipt) Resume() bool    { return c.room.Resume() }
func (c *callReceipt) Withdrawn() bool { return c.room.Withdrawn() }
func (c *callReceipt) Done()           { c.room.Done() }

func (c *callReceipt) Source() loss.Source {
	if c.returned {
		return nil
	}
	return c.room.in
}

func (c *callReceipt) Postpone() {
	if c.follows != "" {
		c.WaitOn(nil) // a handler has seen it, so it follows its address no more
	}
	c.room.Postpone()
}

func (c *callReceipt) Decode(data call.Raw, v any) error {
	err := c.link.decode(data, c.origin, v)
	if errors.Is(err, ErrProtocol) {
		c.link.abort(err)
	}
	return err
}

// OnAnswer sends the answer. It runs on the goroutine that gave it.
func (c *inCall) OnAnswer() {
	n, how, reason := c.link.node, c.Outcome(), c.Result()
	if how != call.Ran {
		c.Body.Release()
	}
	rec := record{kind: kindReply, id: c.id, flags: uint8(how), origin: c.replyOrigin}
	var owner buf.Buf
	switch _, out := c.Slots(); {
	case !bool(c.Method.RespBuf):
		var err error
		if rec.value, err = n.enc.encode(out); reason == nil {
			reason = err
		}
	case c.Opened():
		owner = buf.Buf(*out.(*xtc.Buf))
	default:
		owner = *c.Answer()
	}
	rec.body, rec.reason = owner.Bytes(), n.encodeReason(reason)
	if err := c.finish(&rec, owner); err != nil {
		owner.Release()
		c.link.signal(&record{kind: kindReply, id: c.id, reason: n.encodeReason(err)})
	}
}

// finish forgets c, and queues its reply unless that is nil.
func (c *inCall) finish(reply *record, owner buf.Buf) error {
	if c.cancel != nil {
		c.cancel()
	}
	l := c.link
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	delete(l.calls.in, c.id)
	if reply == nil {
		return nil
	}
	return l.queue.pushMail(reply, owner)
}

// leave does what a local caller does when it gives up.
func (c *inCall) leave() {
	if c.Leave() {
		if !c.Started() {
			c.Body.Release()
		}
		_ = c.finish(nil, buf.Buf{})
	}
}

func (t *callTable) onCancel(rec *record) {
	l := t.link
	l.route.mu.Lock()
	c, offer := t.in[rec.id], l.windows.offered[rec.id]
	l.route.mu.Unlock()
	switch {
	case offer != nil:
		offer.withdraw()
	case c == nil:
	case rec.flags&flagTimeout != 0 && c.cancel != nil:
		// Its own deadline is a moment away, and gives the handler the right error.
		context.AfterFunc(c.Ctx, l.node.loop.SimGo(c.leave))
	default:
		c.leave()
	}
}
