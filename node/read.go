package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/pids"
	"github.com/goxtc/goxtc/xtc"
)

var errPeerClosed = fmt.Errorf("%w by the peer", xtc.ErrClosed)

// reader is the part of a link that belongs to its reading goroutine. That never waits
// for a receiver, so a full mailbox holds up nothing else.
type reader struct {
	frame   buf.Buf      // the one being handled
	frames  uint64       // before that
	lost    *loss.Report // of its mail for lostBy
	lostBy  *inbox
	records uint64 // of that, so far
	author  author // for the next record
	fromRef Ref
	from    *core.Proc
	methods map[string]*call.Method
	unreach []func()

	inboxes map[Ref]*inbox // guarded by the route's lock
}

func (l *link) read() {
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	var err error
	for v := newVigil(l.conn, &l.node.hub.vigilant); err == nil; {
		var frame xtc.Buf
		if frame, err = l.conn.RecvFrame(context.Background()); err == nil {
			l.heard.Store(true)
			inTurn := l.spoke.Swap(false) && frame.Len() <= vigilFrame
			if err = l.handleFrame(buf.Buf(frame)); err == nil && inTurn && l.records <= vigilRecords {
				v.keep()
			}
		}
	}
	for _, undo := range l.unreach {
		undo()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the connection ended: %w", err)
	}
	l.node.loop.SimEnter("", nil)
	l.abort(err)
	l.from, l.methods = nil, nil
	l.tearDown()
}

// Proxy is pids.Source's.
func (l *link) Proxy(serial uint64) *core.Proc { return l.node.remote(Ref{l.peer.ID, serial}).face() }

func (l *link) handleFrame(frame buf.Buf) error {
	l.frame, l.records = frame, 0
	p := parser{rest: frame.Bytes()}
	l.node.hub.bytesIn.Add(uint64(len(p.rest)))
	defer func() {
		l.frame.Release()
		l.frames++
		l.closeReport()
		l.node.hub.received.Add(l.records)
	}()
	if limit := l.node.cfg.MaxFrame; len(p.rest) > limit {
		return fmt.Errorf("%w: a frame of %d bytes, limit %d: %w", ErrProtocol, len(p.rest), limit, xtc.ErrTooLarge)
	}
	var rec record
	for len(p.rest) > 0 {
		if p.record(ends{l.peer.ID, l.node.cfg.ID}, &rec); p.err != nil {
			return p.err
		}
		if rec.author, l.author = l.author, (author{}); rec.kind != kindAuthor {
			l.records++
		}
		if err := l.handle(&rec); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) handle(rec *record) error {
	switch rec.kind {
	case kindSend:
		return l.onSend(rec)
	case kindCall:
		return l.onCall(rec)
	case kindReply:
		return l.onReply(rec)
	case kindCancel:
		l.onCancel(rec)
	case kindCredit:
		l.onCredit(rec)
	case kindWatch:
		l.watch(rec.to, l.target(rec.to), false)
	case kindDown:
		return l.onDown(rec)
	case kindLink:
		l.onLink(rec)
	case kindUnlink:
		l.onUnlink(rec)
	case kindUnlinked:
		l.onUnlinked(rec)
	case kindStop:
		reason, err := l.decodeReason(rec.reason)
		if err == nil && reason == nil {
			err = violation("a stop with no reason")
		}
		if err == nil {
			l.target(rec.to).Stop(reason)
		}
		return err
	case kindKill:
		l.target(rec.to).Kill()
	case kindAlias:
		return l.onAlias(rec)
	case kindAuthor:
		return l.onAuthor(rec)
	case kindQuery:
		l.onQuery(rec)
	case kindVerdict:
		l.onVerdict(rec)
	case kindProbe:
		l.onProbe(rec)
	case kindLost:
		return l.onLost(rec)
	case kindBye:
		reason, err := l.decodeReason(rec.reason)
		if err == nil && reason != nil {
			err = refusedBy(reason.Error())
		}
		return cmp.Or(err, errPeerClosed)
	}
	return nil
}

// body returns a Buf of rec's body. One that is too large to pack stays where it was read.
func (l *link) body(rec *record) buf.Buf {
	switch n := len(rec.body); {
	case n == 0:
		return buf.Buf{}
	case n <= packLimit:
		return buf.Clone(rec.body)
	}
	return l.frame.Piece(rec.body)
}

// bodyFor is body for mail that may wait long. Once the frames that a receiver's mail keeps
// alive are as large as its window, a body that is a small part of its frame is copied.
func (l *link) bodyFor(r *receipt, rec *record) buf.Buf {
	in, size := r.in, l.frame.Footprint()
	if len(rec.body) > packLimit && len(rec.body) < size/2 && in.frame != l.frames+1 {
		if in.pinned.Load() >= in.window.bytes {
			return buf.Clone(rec.body)
		}
		in.frame, r.pinned = l.frames+1, size
		in.pinned.Add(int64(size))
	}
	return l.body(rec)
}

// lose reports mail that has come for a process which takes no more. A frame's worth shares
// one record.
func (l *link) lose(in *inbox, method string) {
	if l.lost == nil || l.lostBy.ref != in.ref {
		l.closeReport()
		loop, logger := l.node.loop, in.to.Log
		if in.to == nil {
			logger = func() *slog.Logger { return loop.Logger().With("to", in.ref.String()) }
		}
		l.lost, l.lostBy = loop.Lost().Open(logger), in
	}
	l.lost.Add(method, l.lostBy, nil)
	l.watch(in.ref, in.to, false) // so that the peer stops sending
}

func (l *link) closeReport() {
	if l.lost != nil {
		l.lost.Close()
		l.lost, l.lostBy = nil, nil
	}
}

// target returns the process that a record is for, or nil if there is none. One of a
// third node is passed on to, but never back the way that it came.
func (l *link) target(ref Ref) *core.Proc {
	k, local := l.node.localKey(ref)
	if !local {
		k = ref.key()
	}
	if ref.Node == 0 || local && ref.Serial == 0 {
		return nil
	}
	p := pids.Lookup(k)
	if r, _ := p.Remote().(*remote); r != nil && r.route == l.route && p.IsProxy() || local && p.IsProxy() {
		return nil
	}
	return p
}

// origin returns the process that a record is from, or nil.
func (l *link) origin(ref Ref) *core.Proc {
	if ref.Serial == 0 {
		return nil
	}
	if ref != l.fromRef || l.from == nil {
		l.fromRef, l.from = ref, l.node.resolve(ref)
	}
	return l.from
}

func (l *link) onSend(rec *record) error {
	var value any
	if len(rec.name) > 0 {
		var err error
		if value, err = l.decodeValue(rec); err != nil {
			return err
		}
	}
	d := &delivery{value: value}
	if err := l.admit(rec, &d.receipt, rec.id); err != nil {
		return err
	}
	var m core.Mail
	m.Load(l.origin(rec.from), l.bodyFor(&d.receipt, rec), d)
	m = core.WithReceipt(m)
	if d.in.to.Force(&m) != nil {
		m.Cell.Handle().Release()
		d.Done()
		l.lose(d.in, loss.Message)
	}
	return nil
}

func (l *link) onCredit(rec *record) {
	var admitted []func()
	l.route.mu.Lock()
	if r := l.held[rec.from]; r != nil {
		admitted = r.credit(l, rec)
	}
	l.route.mu.Unlock()
	for _, f := range admitted {
		f()
	}
}
