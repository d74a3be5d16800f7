package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/placement"
)

// A routed request is a call or a cast for a key under a cluster's claim, rather than for a
// process. Its sender keeps it, and bounds how many are out, until it hears that a server has
// taken it or that the claim has passed it. See package placement.

func init() { placement.PortOf = func(n any) placement.Port { return (*port)(n.(*Node)) } }

// routedSlack is room for the fields of a routed record.
const routedSlack = 4<<10 + call.MaxMetadataBytes

// A port is a Node as a placement.Port.
type port Node

func (p *port) ID() uint64               { return uint64(p.cfg.ID) }
func (p *port) Serve(t *placement.Table) { p.table.Store(t) }

func (p *port) Export(q *core.Proc) placement.Ref {
	r := (*Node)(p).export(q)
	return placement.Ref{Node: uint64(r.Node), Serial: r.Serial}
}

func (p *port) Import(r placement.Ref) *core.Proc {
	return procOf((*Node)(p).Import(Ref{ID(r.Node), r.Serial}))
}

// Size is what a request that has been encoded holds.
func (r *record) Size() int { return len(r.value) + len(r.body) }

func (p *port) Encode(req call.Request) (placement.Encoded, error) {
	rec := new(record)
	return rec, (*Node)(p).describeRouted(req, rec)
}

func (n *Node) describeRouted(req call.Request, rec *record) error {
	rec.kind = kindRouted
	err := n.describe(req, rec)
	if limit := n.cfg.MaxFrame - routedSlack; err == nil && rec.Size() > limit {
		err = fmt.Errorf("node: message of %d bytes, limit %d: %w", rec.Size(), limit, errs.TooLarge)
	}
	return err
}

func (p *port) Open(id uint64) (placement.Link, error) {
	rt := (*Node)(p).route(ID(id))
	rt.mu.Lock()
	defer rt.mu.Unlock()
	l, err := rt.open()
	if err != nil {
		return nil, err
	}
	return &l.calls, nil
}

func (p *port) LinkToSelf(conn any) error {
	n := (*Node)(p)
	rt := n.route(n.cfg.ID)
	rt.mu.Lock()
	defer rt.mu.Unlock()
	l, err := rt.newLink()
	if err == nil {
		l.claimed = true
		l.connect(conn.(Conn), n.hello(0), nil)
	}
	return err
}

func (p *port) OpenCalls() (some, routed bool) {
	for _, l := range p.links.all() {
		if l.node != (*Node)(p) {
			continue
		}
		l.route.mu.Lock()
		some = some || len(l.calls.out)+len(l.calls.in) > 0
		for _, oc := range l.calls.out {
			if routed = routed || oc.sender != nil; routed {
				break
			}
		}
		l.route.mu.Unlock()
	}
	return some, routed
}

// Send is placement.Link's.
func (t *callTable) Send(to placement.Place, key string, req call.Request, e placement.Encoded, urgent bool, s placement.Sender) {
	l, c := t.link, req.Header()
	oc := &outCall{req: req, sender: s}
	c.SetRemote(oc)
	var rec record
	var err error
	switch {
	case !c.Start():
		err = errs.Closed // its caller has left
	case e == nil:
		err = l.node.describeRouted(req, &rec)
	default:
		rec = *e.(*record)
	}
	if err != nil {
		s.Settle(placement.Failed, err)
		return
	}
	if rec.claim, rec.address = to, key; urgent {
		rec.flags |= flagUrgent
	}
	if deadline, ok := c.Deadline(); ok {
		rec.timeout = uint64(max(time.Until(deadline), 1))
	}
	var owner buf.Buf
	if b := req.Buf(); b != nil {
		owner = *b
	}
	l.route.mu.Lock()
	if err = l.err; err == nil {
		rec.from = l.queue.export(c.From)
		err = t.pushCall(oc, &rec, owner)
	}
	l.route.mu.Unlock()
	switch {
	case errors.Is(err, errs.NodeDown):
		s.Settle(placement.Unsent, err)
	case err != nil:
		s.Settle(placement.Failed, err)
	case oc.left:
		oc.Left()
	}
}

func (t *callTable) onReceipt(rec *record) {
	t.link.route.mu.Lock()
	oc, passed := t.out[rec.id], rec.flags&flagPassed != 0
	if oc == nil || oc.sender == nil || oc.taken {
		t.link.route.mu.Unlock()
		return
	}
	isCast := oc.req.Header().IsCast
	if oc.taken = !passed; passed || isCast {
		delete(t.out, rec.id)
	}
	t.link.route.mu.Unlock()
	if passed {
		oc.sender.Settle(placement.Passed, nil)
		return
	}
	if oc.sender.Settle(placement.Taken, nil); isCast {
		release(oc.req.Buf())
	}
}

// onRoutedReply reports whether it has dealt with the reply to oc, as one that no handler gave.
func (oc *outCall) onRoutedReply(how call.Outcome, reason error) bool {
	if how != call.Ran || oc.req.Header().IsCast {
		oc.sender.Settle(placement.Failed, cmp.Or(reason, errs.Unhandled))
		return true
	}
	oc.sender.Settle(placement.Taken, nil)
	return false
}

// loseRouted is lose for a routed request. A peer that has said goodbye has no holders left,
// and has told of all that they took.
func (oc *outCall) loseRouted(l *link, written bool) {
	if !written || l.reader.heardBye && !oc.taken {
		oc.sender.Settle(placement.Unsent, l.err)
	} else {
		oc.sender.Settle(placement.Unknown, l.err)
	}
}

func (t *callTable) onRouted(rec *record) error {
	l := t.link
	table := l.node.table.Load()
	if table == nil {
		return violation("a routed request for a node of no cluster")
	}
	c := &inCall{link: l, id: rec.id, origin: rec.origin, urgent: rec.flags&flagUrgent != 0}
	c.IsCast = rec.flags&flagCast != 0
	if err := t.serve(c); err != nil {
		return err
	}
	c.room.in, c.room.routed = &l.reader.routed, c
	c.read(rec)
	table.Deliver(rec.claim, rec.address, &c.RemoteRequest, call.MailOf(&c.RemoteRequest), (*routedSource)(c))
	return nil
}

// acknowledge tells the peer that a server has taken c. Unless the peer is in a hurry, that is left
// to the reply, or to sendReceipts if there is none by then.
func (c *inCall) acknowledge() {
	if !c.urgent && !c.IsCast {
		c.owesReceipt.Store(true)
		return
	}
	l := c.link
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	if l.calls.in[c.id] != c {
		return
	}
	if c.IsCast {
		delete(l.calls.in, c.id)
	}
	l.push(&record{kind: kindReceipt, id: c.id})
}

// sendReceipts comes with each heartbeat, and before a goodbye. The lock is held.
func (t *callTable) sendReceipts() {
	var ids []uint64
	for id, c := range t.in {
		if c.owesReceipt.CompareAndSwap(true, false) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	for _, id := range ids {
		t.link.push(&record{kind: kindReceipt, id: id})
	}
}

// A routedSource is an inCall as a placement.Source.
type routedSource inCall

func (c *routedSource) Done() { c.room.Done() }
func (c *routedSource) Pass() { c.giveBack(&record{kind: kindReceipt, id: c.id, flags: flagPassed}) }

func (c *routedSource) Fail(err error) {
	c.giveBack(&record{kind: kindReply, id: c.id, flags: uint8(call.Refused), reason: c.link.node.encodeReason(err)})
}

func (c *routedSource) giveBack(rec *record) {
	if c.IsCast || c.Leave() { // else the peer has cancelled it
		c.Body.Release()
		_ = (*inCall)(c).finish(rec, buf.Buf{}) // if the link has ended, the peer knows
	}
	c.room.Done()
}
