package node

import (
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// Links and monitors stay on the node of the process that holds them. All that crosses
// is a watch, once for each process and link, and the down that answers it. A link
// record is also a watch each way, so that no reason is lost to an early exit.

// A watchTable is what a link's peer is to hear of. The route's lock guards it.
type watchTable struct {
	link      *link
	local     map[Ref]*watch
	unlinking map[[2]Ref]uint64 // the ID of each unlink that the peer has yet to confirm
}

// close empties t, and returns the monitors to remove once the lock has been released.
func (t *watchTable) close() (monitors []*core.Monitor) {
	for _, w := range t.local {
		if w.monitor != nil {
			monitors = append(monitors, w.monitor)
		}
	}
	t.local, t.unlinking = nil, nil
	return monitors
}

// A watch is a local process whose exit the peer is to hear of.
type watch struct{ monitor *core.Monitor }

// signal queues a signal for r, if its node can be reached.
func (r *remote) signal(rec *record) {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	if l, err := r.route.open(); err == nil {
		rec.to = r.ref
		l.push(rec)
	}
}

// Stop is core.Remote's.
func (r *remote) Stop(reason error) {
	r.signal(&record{kind: kindStop, reason: r.route.node.encodeReason(reason)})
}

// Kill is core.Remote's.
func (r *remote) Kill() { r.signal(&record{kind: kindKill}) }

// SetAlias is core.Remote's.
func (r *remote) SetAlias(p *core.Proc) {
	n := r.route.node
	r.alias.Store(p)
	p.Attach((*aliasRef)(r))
	r.signal(&record{kind: kindAlias, from: n.export(p), window: windowOf(p)})
}

// An aliasRef keeps a remote reachable while its alias lives. Node.proxies holds it only weakly,
// and one that was made anew would have no alias. A forwarder keeps its own by core.RemoteState.Target.
type aliasRef remote

func (*aliasRef) Release(*core.Proc) {}

// Watch is core.Remote's.
func (r *remote) Watch() error {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	if r.watched || r.proxy.Dead() {
		return nil
	}
	l, err := r.route.open()
	if err == nil {
		r.expectDown(l)
		l.push(&record{kind: kindWatch, to: r.ref})
	}
	return err
}

func (r *remote) expectDown(l *link) {
	if !r.proxy.Dead() {
		r.track(l)
		r.watched = true
	}
}

// Link is core.Remote's.
func (r *remote) Link(p, q *core.Proc) error {
	from := r.route.node.export(p)
	l, err := r.linkLocal(p, q, from)
	if l != nil {
		l.watches.watch(from, p, true)
	}
	return err
}

// linkLocal links p to q on this node, and returns the link by which it has told the peer, if it has.
func (r *remote) linkLocal(p, q *core.Proc, from Ref) (*link, error) {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	if q.Dead() {
		return nil, q.Exited()
	}
	if p.AwaitsNotice(q) { // the Exit that is on its way would undo this end alone
		return nil, nil
	}
	l, err := r.route.open()
	if err != nil && q == r.proxy { // a forwarder exits by itself if its link is down
		return nil, err
	}
	if failed := p.LinkLocal(q); failed != nil || err != nil {
		return nil, failed
	}
	r.announce(l, from)
	return l, nil
}

// announce tells the peer that from is linked to r. The lock is held.
func (r *remote) announce(l *link, from Ref) {
	r.expectDown(l)
	delete(l.watches.unlinking, [2]Ref{from, r.ref})
	l.push(&record{kind: kindLink, to: r.ref, from: from})
}

// Relink is core.Remote's.
func (r *remote) Relink(p, q *core.Proc) {
	from := r.route.node.export(p)
	r.route.mu.Lock()
	l, err := r.route.open()
	linked := q.RemoteState().TakeEarlyLink(p) && err == nil // if the link is down, q is about to exit
	if linked {
		r.announce(l, from)
	}
	r.route.mu.Unlock()
	if linked {
		l.watches.watch(from, p, true)
	}
}

// Unlink is core.Remote's. Until the peer confirms it, a link that the peer made
// earlier is ignored, or the two would end up linked one way only.
func (r *remote) Unlink(p, q *core.Proc) {
	from := r.route.node.export(p)
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	p.UnlinkLocal(q)
	if l := r.route.link; l != nil && l.err == nil {
		l.lastID++
		l.watches.unlinking[[2]Ref{from, r.ref}] = l.lastID
		l.push(&record{kind: kindUnlink, to: r.ref, from: from, id: l.lastID})
	}
}

// watch has the peer told when p, which it knows as ref, exits. If that has happened the
// reason is ErrNoProc, unless p was known to be alive a moment ago. p may be nil.
func (t *watchTable) watch(ref Ref, p *core.Proc, wasAlive bool) {
	l := t.link
	rt, w := l.route, new(watch)
	rt.mu.Lock()
	known := t.local[ref] != nil || l.err != nil
	if !known {
		t.local[ref] = w
	}
	rt.mu.Unlock()
	if known {
		return
	}
	down := func(reason error) {
		rec := record{kind: kindDown, from: ref, reason: l.node.encodeReason(reason)}
		if t.outOfReach(ref, p) {
			rec.flags = flagLost
		}
		rt.mu.Lock()
		defer rt.mu.Unlock()
		delete(t.local, ref)
		l.push(&rec)
	}
	var m *core.Monitor
	ok := p != nil
	if ok {
		m, ok = p.Watch(down)
	}
	switch {
	case ok:
		rt.mu.Lock()
		w.monitor = m
		late := t.local == nil
		rt.mu.Unlock()
		if late {
			m.Unwatch()
		}
	case t.outOfReach(ref, p):
		down(errs.NodeDown)
	case wasAlive:
		down(p.ExitReason())
	default:
		down(errs.NoProc)
	}
}

// outOfReach reports whether p, the target for ref, is of a third node and may yet live.
func (t *watchTable) outOfReach(ref Ref, p *core.Proc) bool {
	_, local := t.link.node.localKey(ref)
	return p == nil && !local || p.IsProxy() && !p.Dead()
}

func (t *watchTable) onDown(rec *record) error {
	l := t.link
	reason, err := l.decodeReason(rec.reason)
	exited := rec.flags&flagLost == 0
	if err == nil && !exited && reason == nil {
		err = violation("a loss with no reason")
	}
	r := l.node.proxies.find(rec.from)
	if err != nil || r == nil || r.route != l.route || r.proxy.Dead() {
		return err
	}
	var admitted []func()
	l.route.mu.Lock()
	dependents := r.proxy.RemoteState().TakeDependents(reason, exited)
	if r.watched = false; exited {
		admitted = r.forget()
	}
	if r.used.count == 0 {
		delete(l.windows.remotes, r.ref)
	}
	l.route.mu.Unlock()
	dependents.Notify()
	for _, f := range admitted {
		f()
	}
	return nil
}

// sender returns the remote for a process that only the peer can speak for.
func (t *watchTable) sender(ref Ref) (*remote, error) {
	if _, local := t.link.node.localKey(ref); local || ref.Serial == 0 {
		return nil, violation("a signal from %v", ref)
	}
	return t.link.node.remote(ref), nil
}

func (t *watchTable) onLink(rec *record) {
	l := t.link
	to := l.target(rec.to)
	t.watch(rec.to, to, false)
	from := l.reader.senderOf(rec.from)
	if to == nil || from == nil {
		return
	}
	onward := to.Remote()
	r, _ := from.Remote().(*remote)
	l.route.mu.Lock()
	_, crossed := t.unlinking[[2]Ref{rec.to, rec.from}]
	if r != nil && r.route == l.route { // even as l closes, or the exit would never be passed on
		r.expectDown(l)
	}
	if !crossed && onward == nil {
		_ = from.LinkLocal(to) // if that has exited, the watch says so
	}
	l.route.mu.Unlock()
	if !crossed && onward != nil {
		_ = onward.Link(from, to)
	}
	if from.IsProxy() && r.route != l.route { // it came by way of the peer, and its down will not
		if err := r.Watch(); err != nil {
			from.RemoteState().TakeDependents(err, false).Notify()
		}
	}
}

func (t *watchTable) onUnlink(rec *record) {
	l := t.link
	from, to := l.reader.senderOf(rec.from), l.target(rec.to)
	onward := to.Remote()
	if from != nil && onward != nil {
		onward.Unlink(from, to)
	}
	// In one step: the peer would ignore a link that was made in between.
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	if from != nil && onward == nil {
		from.UnlinkLocal(to)
	}
	l.push(&record{kind: kindUnlinked, to: rec.from, from: rec.to, id: rec.id})
}

func (t *watchTable) onUnlinked(rec *record) {
	t.link.route.mu.Lock()
	defer t.link.route.mu.Unlock()
	if pair := [2]Ref{rec.to, rec.from}; t.unlinking[pair] == rec.id {
		delete(t.unlinking, pair)
	}
}

// onAlias lets a forwarder have the PID of the process that it is to stand for.
func (t *watchTable) onAlias(rec *record) error {
	l := t.link
	forwarder := l.target(rec.to)
	r, err := t.sender(rec.from)
	if err != nil || forwarder.RemoteState() == nil || forwarder.Remote() != nil || r.route != l.route {
		return err
	}
	l.route.mu.Lock()
	r.setWindow(rec.window)
	l.route.mu.Unlock()
	r.alias.Store(forwarder)
	l.reader.from = nil
	if old := forwarder.RemoteState().Target.Swap(r.proxy); old != nil && old != r.proxy {
		old.Remote().(*remote).alias.Store(nil) // a helper, or an earlier try
	}
	return nil
}
