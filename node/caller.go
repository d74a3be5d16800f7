package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/placement"
)

// maxCalls bounds the calls that are open on a link, each way.
const maxCalls = 1 << 20

// A callTable is the calls that are open on a link, by ID. The route's lock guards it.
type callTable struct {
	link *link
	out  map[uint64]*outCall
	in   map[uint64]*inCall
}

// close empties t, and returns what ends its calls once the lock has been released.
func (t *callTable) close(unwritten uint64) (finish func()) {
	out, in := t.out, t.in
	t.out, t.in = nil, nil
	for _, c := range out {
		c.count(-1)
	}
	return func() {
		for _, id := range slices.Sorted(maps.Keys(in)) {
			if !in[id].IsCast { // which is handled all the same
				in[id].leave()
			}
		}
		for _, id := range slices.Sorted(maps.Keys(out)) {
			if oc := out[id]; oc.sender != nil {
				oc.loseRouted(t.link, oc.batch != unwritten)
			} else {
				oc.lose(t.link.err, oc.batch != unwritten)
			}
		}
	}
}

// An outCall is a call that has gone to another node. Whoever takes it out of its link's
// table concludes it. A request that is a Buf is kept until then, as it goes back to the
// caller if the handler never ran.
type outCall struct {
	req   call.Request
	to    *remote
	link  atomic.Pointer[link]
	id    uint64
	batch uint64 // it has not been written while the writer has taken no more than this
	left  bool   // its caller left before it was in the table

	// For a call that was lost with the link to a forwarder.
	outcome call.Outcome

	// A routed request, which may be a cast, has a sender in place of to.
	sender placement.Sender
	taken  bool
}

func (oc *outCall) count(n int) {
	if oc.to != nil {
		oc.to.open += n
	}
}

func (r *remote) request(m *outMail) error {
	req, ok := m.Turn.(call.Request)
	if !ok {
		return errs.NoProc
	}
	c := req.Header()
	var oc *outCall
	if !c.IsCast {
		oc = &outCall{req: req, to: r}
		c.SetRemote(oc)
	}
	if !c.Start() { // its caller left while it was in a forwarder's mailbox
		if m.admitted != nil {
			m.admitted()
		}
		return nil
	}
	rec := record{kind: kindCall, address: r.nameOf(req)}
	err := r.route.node.describe(req, &rec)
	if c.IsCast && c.Addr != nil {
		r.markFollowing(c, &rec)
	}
	if b := req.Buf(); b != nil {
		m.Buf = *b
	}
	if err == nil {
		err = r.post(m, &rec, oc)
	}
	if c.IsCast {
		return err
	}
	if err != nil {
		if c.SetRemote(nil); !c.Recall() {
			release(req.Buf())
		}
	} else if oc.left {
		oc.Left()
	}
	return err
}

func release(b *buf.Buf) {
	if b != nil {
		b.Release()
	}
}

// describe fills in what rec says of req itself.
func (n *Node) describe(req call.Request, rec *record) (err error) {
	c := req.Header()
	label := c.Method.Label
	in, out := req.Slots()
	if b := req.Buf(); b != nil {
		rec.flags, rec.body = flagReqBuf, b.Bytes()
	} else {
		rec.value, err = n.enc.encode(in)
		if relayed := unopened(req); relayed != nil {
			rec.origin = relayed.link.relayedOrigin(relayed.origin)
		}
	}
	if c.IsCast {
		rec.flags |= flagCast
	}
	if rec.trace = c.ID(); rec.trace != 0 {
		rec.flags |= flagTraced
	}
	if c.Method.RespBuf {
		rec.flags |= flagRespBuf
	} else if err == nil && !c.IsCast {
		err = n.enc.check(out)
	}
	if err != nil {
		return err
	}
	rec.label, rec.meta = label, call.MetadataOf(c.Ctx)
	size := 0
	for _, s := range rec.meta {
		size += len(s)
	}
	if len(label) > maxLabel || size > call.MaxMetadataBytes || len(rec.meta) > 2*call.MaxMetadataPairs {
		return fmt.Errorf("node: the method's name or the metadata: %w", errs.TooLarge)
	}
	return nil
}

// pushCall queues a call, whose request is in owner if that is a Buf. The lock is held.
func (t *callTable) pushCall(oc *outCall, rec *record, owner buf.Buf) error {
	l := t.link
	if len(t.out) >= maxCalls {
		return fmt.Errorf("%w: %d calls on one link", errs.Limit, maxCalls)
	}
	l.lastID++
	rec.id, owner = l.lastID, owner.Share()
	if err := l.queue.pushMail(rec, owner); err != nil {
		owner.Release()
		return err
	}
	oc.id, oc.batch, t.out[rec.id] = rec.id, l.queue.batches, oc
	oc.count(1)
	oc.link.Store(l)
	oc.left = oc.req.Header().Withdrawn()
	return nil
}

// takeCall removes a call from l's table, and returns it if it was there.
func (t *callTable) takeCall(id uint64) *outCall {
	t.link.route.mu.Lock()
	defer t.link.route.mu.Unlock()
	oc := t.out[id]
	if oc != nil {
		delete(t.out, id)
		oc.count(-1)
	}
	return oc
}

// Left is called when the caller gives up.
func (oc *outCall) Left() {
	if l := oc.link.Load(); l != nil && l.calls.takeCall(oc.id) != nil {
		rec := record{kind: kindCancel, id: oc.id}
		if errors.Is(oc.req.Header().Ctx.Err(), context.DeadlineExceeded) {
			rec.flags = flagTimeout
		}
		l.signal(&rec)
		if release(oc.req.Buf()); oc.sender != nil {
			oc.sender.Settle(placement.Taken, nil)
		}
	}
}

func (t *callTable) onReply(rec *record) error {
	l := t.link
	how := call.Outcome(rec.flags)
	reason, err := l.decodeReason(rec.reason)
	if err == nil && (how > call.Missed || how != call.Ran && reason == nil) {
		err = violation("a reply with the outcome %d", how)
	}
	if err != nil {
		return err
	}
	oc := t.takeCall(rec.id)
	if oc == nil || oc.sender != nil && oc.onRoutedReply(how, reason) {
		return nil
	}
	if how == call.Missed {
		l.route.mu.Lock()
		oc.to.refuse()
		behindCasts := len(oc.to.leftovers.sent) > 0
		l.route.mu.Unlock()
		if behindCasts {
			oc.to.untilExit(&oc.to.leftovers.sent, func() { call.Conclude(oc.req, call.Missed, reason, nil) })
			return nil
		}
	}
	call.Conclude(oc.req, how, reason, func() error {
		if b := oc.req.Answer(); b != nil {
			*b = l.reader.body(rec)
		} else if _, out := oc.req.Slots(); reason == nil || len(rec.value) > 0 {
			err = l.decode(rec.value, rec.origin, out)
			if relayed := unopened(oc.req); relayed != nil {
				relayed.replyOrigin = l.relayedOrigin(rec.origin)
			}
		}
		return cmp.Or(reason, err)
	})
	if errors.Is(err, ErrProtocol) {
		return err
	}
	return nil
}

// lose fails a call whose link has broken. That of a forwarder waits a moment for its exit,
// which says more than the link can.
func (oc *outCall) lose(cause error, written bool) {
	forwarder := oc.to.forwarder()
	switch {
	case written:
	case forwarder == nil:
		oc.outcome = call.Refused
	default:
		oc.outcome = call.Missed
	}
	if forwarder == nil {
		call.Conclude(oc.req, oc.outcome, cause, nil)
	} else if !forwarder.Attach(oc) {
		oc.Release(forwarder)
	}
}

// Release is core.Resource's.
func (oc *outCall) Release(forwarder *core.Proc) {
	call.Conclude(oc.req, oc.outcome, forwarder.Exited(), nil)
}
