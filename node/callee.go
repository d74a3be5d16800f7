package node

import (
	"context"
	"errors"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// maxMethods bounds the methods that a link remembers.
const maxMethods = 1024

// An inCall is a call or a cast from another node, and stands in for its caller.
type inCall struct {
	call.Foreign
	frame    call.Frame
	link     *link
	id       uint64
	in       *inbox
	size     int
	cancel   context.CancelFunc // if it has a deadline
	author   author             // of the request
	answerer author             // of a response that is passed on
	small    [48]byte
}

func (l *link) onCall(rec *record) error {
	in, size, err := l.admit(rec)
	if err != nil {
		return err
	}
	c := &inCall{link: l, id: rec.id, in: in, size: size, author: rec.author}
	if rec.id != 0 {
		if err := l.serve(c); err != nil {
			return err
		}
	}
	ctx := context.Background()
	if rec.meta != nil {
		ctx = context.WithValue(ctx, call.MetadataKey{}, rec.meta)
	}
	if rec.timeout != 0 && rec.id != 0 {
		ctx, c.cancel = context.WithTimeout(ctx, time.Duration(rec.timeout))
	}
	c.frame.Method, c.frame.Ctx = l.method(rec), ctx
	c.Frame, c.From, c.Origin, c.Notify = &c.frame, l.origin(rec.from), c, c
	if rec.flags&flagReqBuf != 0 {
		c.Body = l.body(rec)
	} else {
		c.Encoded = append(c.small[:0], rec.value...)
	}
	to := in.to
	c.Aim(to, rec.id == 0)
	switch _, local := l.node.localKey(rec.to); {
	case local && rec.to.Serial == 0 && rec.id != 0:
		l.direct(c)
	case to.Accepting() && call.ServerOf(to) == nil:
		c.Taken()
		call.Reject(&c.Foreign, errs.Unhandled)
	case call.ServerOf(to) != nil && to.PostTurn(c.From, &c.Foreign) == nil:
	case to.Remote() != nil && to.Accepting():
		to.PassOn(core.Mail{Msg: core.Msg{From: c.From}, Turn: &c.Foreign}, nil)
	case rec.id == 0:
		c.Taken()
		c.Body.Release()
		l.node.loop.CountDropped(1)
		l.watch(rec.to, to, false)
	case to == nil && !local || to.IsProxy() && !to.Stopped():
		c.Taken()
		call.Reject(&c.Foreign, errs.NodeDown)
	default:
		c.Taken()
		call.Conclude(&c.Foreign, call.Missed, &proc.ExitError{PID: pidOf(l.node.resolve(rec.to)), Reason: to.Fate()}, nil)
	}
	return nil
}

// serve enters c in l's table.
func (l *link) serve(c *inCall) error {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	// A call that has timed out stays a moment longer here than at its caller.
	if l.serving[c.id] != nil || len(l.serving) >= 2*maxCalls {
		return violation("call %d is open already, or one too many", c.id)
	}
	l.serving[c.id] = c
	return nil
}

func (l *link) method(rec *record) *call.Method {
	reqBuf, respBuf := call.IsBuf(rec.flags&flagReqBuf != 0), call.IsBuf(rec.flags&flagRespBuf != 0)
	m := l.methods[string(rec.name)]
	if m == nil || m.ReqBuf != reqBuf || m.RespBuf != respBuf {
		m = &call.Method{Label: string(rec.name), ReqBuf: reqBuf, RespBuf: respBuf}
		if l.methods == nil || len(l.methods) == maxMethods {
			l.methods = map[string]*call.Method{}
		}
		l.methods[m.Label] = m
	}
	return m
}

// Taken is call.Origin's.
func (c *inCall) Taken() { c.in.free(c.size) }

// Decode is call.Origin's.
func (c *inCall) Decode(data call.Raw, v any) error {
	err := c.link.decode(data, c.author, v)
	if errors.Is(err, ErrProtocol) {
		c.link.abort(err)
	}
	return err
}

// Wake sends the answer. It runs on the goroutine that gave it.
func (c *inCall) Wake() {
	n, how, reason := c.link.node, c.Outcome(), c.Result()
	if how != call.Ran {
		c.Body.Release()
	}
	rec := record{kind: kindReply, id: c.id, flags: uint8(how), author: c.answerer}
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
	delete(l.serving, c.id)
	if reply == nil {
		return nil
	}
	return l.pushMail(reply, owner)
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

func (l *link) onCancel(rec *record) {
	l.route.mu.Lock()
	c := l.serving[rec.id]
	l.route.mu.Unlock()
	switch {
	case c == nil:
	case rec.flags&flagTimeout != 0 && c.cancel != nil:
		// Its own deadline is a moment away, and gives the handler the right error.
		context.AfterFunc(c.frame.Ctx, l.node.loop.Fork(c.leave))
	default:
		c.leave()
	}
}
