package node

import (
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
)

// An origin is the node that encoded a value which the peer passes on unread. It is needed
// to make sense of the PIDs in the value, and the peer is not to blame if that is malformed.
// The zero origin is the peer itself.
type origin struct {
	id    ID
	loop  uint64 // what the text of its own PIDs begins with
	relay ID     // the peer's ID on the link that the value came to it by
}

// record returns the record that goes before one with a's value.
func (a origin) record() *record {
	return &record{kind: kindOrigin, to: Ref{Node: a.relay}, from: Ref{a.id, a.loop}}
}

func (rd *reader) onOrigin(rec *record) error {
	if rec.from.Node == 0 {
		return violation("an origin with no node")
	}
	rd.origin = origin{rec.from.Node, rec.from.Serial, rec.to.Node}
	return nil
}

// relayedOrigin returns the origin to name when a value that came by l is passed on.
func (l *link) relayedOrigin(a origin) origin {
	if a.id == 0 {
		a.id, a.loop = l.peer.ID, l.peer.loop
	}
	a.relay = l.node.cfg.ID
	return a
}

// unopened returns the call that req is, if that is from another node and still encoded.
func unopened(req call.Request) *inCall {
	if f, ok := req.(*call.RemoteRequest); ok && !f.Opened() {
		return (*inCall)(f.Origin.(*callReceipt))
	}
	return nil
}

// A binder finds the processes that the PIDs of one value stand for.
type binder struct {
	link *link
	by   origin
}

func (b binder) resolve(k core.Key) *core.Proc {
	id, peer := ID(k.Loop), &b.link.peer
	switch {
	case k.Loop == peer.loop || id == b.by.relay:
		id = peer.ID
	case k.Loop == b.by.loop:
		id = b.by.id
	}
	return b.link.node.resolve(Ref{id, k.Serial})
}
