package core

// A front is a real process whose mail goes to a proxy. It has the names, the
// supervisor and the exit of a process in a child OS process.

// Forward makes p, which was started with Options.Far, a front. The mail that it has
// goes first. Only p calls it, and receives no more. It must not drain.
func (p *Proc) Forward() {
	far := p.Far()
	r := far.Target.Load().Remote()
	x := p.lock()
	far.remote.Store(&r)
	links := x.links.members()
	for _, q := range links {
		far.early.add(q)
	}
	p.unlock()
	far.handover.Lock()
	defer far.handover.Unlock()
	if !p.box.CloseIfEmpty() {
		r.Hold(true)
		defer r.Hold(false)
		p.box.Lock()
		p.box.CloseLocked()
		p.box.Unlock()
	}
	for c := p.box.Pop(); c != nil; c = p.box.Pop() {
		m, ok := Mail{}, true
		if c.Kind&isTurn != 0 {
			m = mailIn(c)
			unseal(c)
		} else {
			m.Msg, ok, _ = p.open(c) // only a Turn can fail
		}
		if ok {
			r.Force(m, nil)
		}
	}
	for _, q := range links {
		r.Relink(q, p)
	}
}

// TakeEarlyLink reports, once, that q was linked to p at Forward and has not unlinked.
func (p *Proc) TakeEarlyLink(q *Proc) bool {
	x := p.lock()
	defer p.unlock()
	return x.far.early.remove(q)
}

// PassOn is Remote.Force for p, a proxy or a front. It comes after the mail that p had.
func (p *Proc) PassOn(m Mail, admitted func()) {
	if !p.IsProxy() {
		far := p.Far()
		far.handover.Lock()
		far.handover.Unlock() //nolint:staticcheck,gocritic // only waits for Forward
	}
	p.Remote().Force(m, admitted)
}
