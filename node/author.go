package node

import (
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
)

// An author is the node that encoded a value which the peer passes on unread. It is needed
// to make sense of the PIDs in the value, and the peer is not to blame if that is malformed.
// The zero author is the peer itself.
type author struct {
	id    ID
	loop  uint64 // what the text of its own PIDs begins with
	relay ID     // the peer's ID on the link that the value came to it by
}

// record returns the record that goes before one with a's value.
func (a author) record() *record {
	return &record{kind: kindAuthor, to: Ref{Node: a.relay}, from: Ref{a.id, a.loop}}
}

func (l *link) onAuthor(rec *record) error {
	if rec.from.Node == 0 {
		return violation("an author with no node")
	}
	l.author = author{rec.from.Node, rec.from.Serial, rec.to.Node}
	return nil
}

// onward returns the author to name when a value that came by l is passed on.
func (l *link) onward(a author) author {
	if a.id == 0 {
		a.id, a.loop = l.peer.ID, l.peer.loop
	}
	a.relay = l.node.cfg.ID
	return a
}

// unread returns the call that req is, if that is from another node and still encoded.
func unread(req call.Request) *inCall {
	if f, ok := req.(*call.RemoteRequest); ok && !f.Opened() {
		return (*inCall)(f.Origin.(*origin))
	}
	return nil
}

// A binder finds the processes that the PIDs of one value stand for.
type binder struct {
	link *link
	by   author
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
