package node

import (
	"slices"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/waits"
)

// A cast that went to a forwarder by an address must follow that address if its server exits
// without starting it. But the address is on the sender's node, which keeps no copy of a cast.
// So the cast carries a number for its address, and the other node returns it whole. Returned
// casts and missed calls come back in the order in which they were sent.

// maxFollowed bounds the addresses that a remote remembers, so that a number is one byte.
const maxFollowed = 128

// markFollowing asks for the cast rec to be returned, if its address may get another server.
func (r *remote) markFollowing(c *call.Call, rec *record) {
	addr, ok := c.Addr.(call.Address)
	if forwarder := r.forwarder(); !ok || forwarder == nil || !forwarder.Supervised() || rec.address != "" {
		return
	}
	key := addr.Key()
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	i := slices.IndexFunc(r.followed, func(a call.Address) bool { return a.Key() == key })
	if i < 0 && len(r.followed) < maxFollowed {
		i, r.followed = len(r.followed), append(r.followed, addr)
	}
	if i >= 0 {
		rec.flags, rec.address = rec.flags|flagFollows, string([]byte{byte(i)})
	}
}

// onReturned sends a cast that has come back on to its address.
func (t *callTable) onReturned(rec *record) error {
	l := t.link
	r := l.node.remote(rec.to)
	var addr call.Address
	r.route.mu.Lock()
	if len(rec.address) == 1 && int(rec.address[0]) < len(r.followed) {
		addr = r.followed[rec.address[0]]
		r.refuse()
	}
	r.route.mu.Unlock()
	if addr == nil || rec.flags&flagCast == 0 {
		return violation("a returned cast that was never sent")
	}
	c := &inCall{link: l, origin: rec.origin, returned: true}
	c.IsCast, c.Addr, c.room.in = true, addr, &l.reader.routed
	c.room.done.Store(true) // it is in no window
	c.read(rec)
	c.SetServer(r.localProc())
	r.untilExit(&r.leftovers.sent, func() { c.Drop(r.localProc()) })
	return nil
}

// leftovers holds the requests that a forwarder's process will not start, until the forwarder
// exits. Only then have all come back, and only so do they keep their order and share a report.
// The route's lock guards it.
type leftovers struct {
	sent, unsent []func() // each sends one on to its address
	awaitsExit   bool
}

// untilExit puts f in one of r's lists of leftovers, or calls it if there is no exit to wait for.
func (r *remote) untilExit(list *[]func(), f func()) {
	forwarder := r.forwarder()
	if forwarder == nil {
		f()
		return
	}
	r.route.mu.Lock()
	first := !r.leftovers.awaitsExit
	*list, r.leftovers.awaitsExit = append(*list, f), true
	r.route.mu.Unlock()
	if first {
		forwarder.AtExit(r.flushLeftovers)
	}
}

func (r *remote) flushLeftovers(error) {
	for {
		r.route.mu.Lock()
		all := slices.Concat(r.leftovers.sent, r.leftovers.unsent)
		r.leftovers = leftovers{awaitsExit: len(all) > 0}
		r.route.mu.Unlock()
		if len(all) == 0 {
			return
		}
		for _, f := range all {
			f()
		}
	}
}

// A followingCast is an inCall as a call.Returner.
type followingCast inCall

func (c *followingCast) Next(*waits.Graph) waits.Dependency { return nil }

func (c *followingCast) Return() {
	defer c.room.Done()
	l := c.link
	rec := record{kind: kindCall, to: c.room.in.ref, address: c.follows}
	err := l.node.describe(&c.RemoteRequest, &rec)
	if err == nil {
		l.route.mu.Lock()
		rec.flags, rec.from = rec.flags|flagReturned, l.queue.export(c.From)
		err = l.queue.pushMail(&rec, c.Body)
		l.route.mu.Unlock()
	}
	if err == nil {
		return
	}
	c.Body.Release()
	report := l.node.loop.Lost().Open(l.node.loop.Logger)
	report.Add(c.Method.Label, c.room.in, err)
	report.Close()
}

// refuseLate is refuse for a request that has found its process stopping. It waits for the exit,
// since the process may yet give back earlier ones.
func (in *inbox) refuseLate(c *inCall) {
	in.link.route.mu.Lock()
	in.late = append(in.late, c)
	first := len(in.late) == 1
	if first {
		in.sendCreditWith(flagRefusing)
	}
	in.link.route.mu.Unlock()
	if !first {
		return
	}
	if in.to == nil {
		in.flushLate(nil)
	} else if _, watching := in.to.Watch(in.flushLate); !watching {
		in.flushLate(nil)
	}
}

// flushLate leaves each request in the list until it is refused, so that no later one overtakes it.
func (in *inbox) flushLate(error) {
	mu := &in.link.route.mu
	mu.Lock()
	defer mu.Unlock()
	for len(in.late) > 0 {
		c := in.late[0]
		mu.Unlock()
		switch {
		case c.follows == "":
			c.refuse(errs.NoProc, false)
		case c.room.Resume():
			(*followingCast)(c).Return()
		default: // its sender has withdrawn it
			c.Body.Release()
			c.room.Done()
		}
		mu.Lock()
		in.late[0], in.late = nil, in.late[1:]
	}
}
