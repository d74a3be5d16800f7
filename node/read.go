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

// A reader is the part of a link that belongs to its reading goroutine. That never waits
// for a receiver, so a full mailbox holds up nothing else.
type reader struct {
	link       *link
	frame      buf.Buf      // the one being handled
	frames     uint64       // before that
	lost       *loss.Report // of its mail for lostBy
	lostBy     *inbox
	records    uint64 // of that, so far
	origin     origin // for the next record
	fromRef    Ref
	from       *core.Proc
	methods    map[string]*call.Method
	unregister []func()
	routed     inbox // what routed requests have in place of one
	heardBye   bool
	heardEnd   bool // the peer ended the stream, and not for a break of this side's
}

func (rd *reader) read() {
	l := rd.link
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	var err error
	for v := newBusyPoll(l.conn, &l.node.links.polling); err == nil; {
		var frame xtc.Buf
		if frame, err = l.conn.RecvFrame(context.Background()); err == nil {
			l.heard.Store(true)
			inTurn := l.queue.tookTurn.Swap(false) && frame.Len() <= pollFrame
			if err = rd.handleFrame(buf.Buf(frame)); err == nil && inTurn && rd.records <= pollRecords {
				v.poll()
			}
		}
	}
	for _, undo := range rd.unregister {
		undo()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the connection ended: %w", err)
	}
	l.node.loop.SimEnter("", nil)
	l.route.mu.Lock()
	rd.heardEnd = errors.Is(err, io.EOF) && !l.aborted
	l.abortLocked(err)
	l.route.mu.Unlock()
	rd.from, rd.methods = nil, nil
	l.tearDown()
}

// Proxy is pids.Source's.
func (l *link) Proxy(serial uint64) *core.Proc {
	return l.node.remote(Ref{l.peer.ID, serial}).localProc()
}

func (rd *reader) handleFrame(frame buf.Buf) error {
	l := rd.link
	rd.frame, rd.records = frame, 0
	p := parser{rest: frame.Bytes()}
	l.node.links.bytesIn.Add(uint64(len(p.rest)))
	defer func() {
		rd.frame.Release()
		rd.frames++
		rd.closeReport()
		l.node.links.received.Add(rd.records)
	}()
	if limit := l.node.cfg.MaxFrame; len(p.rest) > limit {
		return fmt.Errorf("%w: a frame of %d bytes, limit %d: %w", ErrProtocol, len(p.rest), limit, xtc.ErrTooLarge)
	}
	var rec record
	for len(p.rest) > 0 {
		if p.record(ends{l.peer.ID, l.node.cfg.ID}, &rec); p.err != nil {
			return p.err
		}
		if rec.origin, rd.origin = rd.origin, (origin{}); rec.kind != kindOrigin {
			rd.records++
		}
		if err := rd.handle(&rec); err != nil {
			return err
		}
	}
	return nil
}

func (rd *reader) handle(rec *record) error {
	l := rd.link
	switch rec.kind {
	case kindSend:
		return rd.onSend(rec)
	case kindCall:
		return l.calls.onCall(rec)
	case kindReply:
		return l.calls.onReply(rec)
	case kindCancel:
		l.calls.onCancel(rec)
	case kindCredit:
		l.windows.onCredit(rec)
	case kindWatch:
		l.watches.watch(rec.to, l.target(rec.to), false)
	case kindDown:
		return l.watches.onDown(rec)
	case kindLink:
		l.watches.onLink(rec)
	case kindUnlink:
		l.watches.onUnlink(rec)
	case kindUnlinked:
		l.watches.onUnlinked(rec)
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
		return l.watches.onAlias(rec)
	case kindOrigin:
		return rd.onOrigin(rec)
	case kindQuery:
		l.windows.onQuery(rec)
	case kindVerdict:
		l.windows.onVerdict(rec)
	case kindProbe:
		l.onProbe(rec)
	case kindLost:
		return l.windows.onLost(rec)
	case kindRouted:
		return l.calls.onRouted(rec)
	case kindReceipt:
		l.calls.onReceipt(rec)
	case kindBye:
		rd.heardBye = true
		reason, err := l.decodeReason(rec.reason)
		if err == nil && reason != nil {
			err = refusedBy(reason.Error())
		}
		return cmp.Or(err, errPeerClosed)
	}
	return nil
}

// body returns a Buf of rec's body. One that is too large to pack stays where it was read.
func (rd *reader) body(rec *record) buf.Buf {
	switch n := len(rec.body); {
	case n == 0:
		return buf.Buf{}
	case n <= packLimit:
		return buf.Clone(rec.body)
	}
	return rd.frame.Piece(rec.body)
}

// bodyFor is body for mail that may wait long. Once the frames that a receiver's mail keeps
// alive are as large as its window, a body that is a small part of its frame is copied.
func (rd *reader) bodyFor(r *receipt, rec *record) buf.Buf {
	in, size := r.in, rd.frame.Footprint()
	if len(rec.body) > packLimit && len(rec.body) < size/2 && in.frame != rd.frames+1 {
		if in.pinned.Load() >= in.window.bytes {
			return buf.Clone(rec.body)
		}
		in.frame, r.pinned = rd.frames+1, size
		in.pinned.Add(int64(size))
	}
	return rd.body(rec)
}

// lose reports mail that has come for a process which takes no more. A frame's worth shares
// one record.
func (rd *reader) lose(in *inbox, method string) {
	if rd.lost == nil || rd.lostBy.ref != in.ref {
		rd.closeReport()
		loop, logger := rd.link.node.loop, in.to.Log
		if in.to == nil {
			logger = func() *slog.Logger { return loop.Logger().With("to", in.ref.String()) }
		}
		rd.lost, rd.lostBy = loop.Lost().Open(logger), in
	}
	rd.lost.Add(method, rd.lostBy, nil)
	rd.link.watches.watch(in.ref, in.to, false) // so that the peer stops sending
}

func (rd *reader) closeReport() {
	if rd.lost != nil {
		rd.lost.Close()
		rd.lost, rd.lostBy = nil, nil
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

// senderOf returns the process that a record is from, or nil.
func (rd *reader) senderOf(ref Ref) *core.Proc {
	if ref.Serial == 0 {
		return nil
	}
	if ref != rd.fromRef || rd.from == nil {
		rd.fromRef, rd.from = ref, rd.link.node.resolve(ref)
	}
	return rd.from
}

func (rd *reader) onSend(rec *record) error {
	var value any
	if len(rec.name) > 0 {
		var err error
		if value, err = rd.link.decodeValue(rec); err != nil {
			return err
		}
	}
	d := &delivery{value: value}
	if err := rd.link.windows.admit(rec, &d.receipt, rec.id); err != nil {
		return err
	}
	var m core.Mail
	m.Load(rd.senderOf(rec.from), rd.bodyFor(&d.receipt, rec), d)
	m = core.WithReceipt(m)
	if d.in.to.Force(&m) != nil {
		m.Cell.Handle().Release()
		d.Done()
		rd.lose(d.in, loss.Message)
	}
	return nil
}
