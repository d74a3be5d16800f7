package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Token is a fencing token. Each start of a singleton or an entity gets one that is
// greater than those of all its earlier starts. Send it with each write, and have the
// store refuse a token that is less than one it has seen.
//
// It is the revision at which etcd recorded the claim.
type Token int64

// A claim is a key and the value by which one try to hold it is known.
type claim struct {
	key string
	ref node.Ref
}

// A hold is a claim that this node has or is asking for. There is one to a key, and it
// is dropped only once its process has exited. So another of this node's claims that is
// found under the key is dead, and may be overwritten.
type hold struct {
	claim
	token Token

	// Guarded by the cluster's lock.
	pid        proc.PID // zero until it is bound
	unwatch    func()
	registered bool // by Register, and so Unregister's to drop
}

// takenError says which node holds a key.
type takenError struct {
	by  node.ID
	rev int64 // since when, if etcd said so
}

func (e takenError) Error() string { return fmt.Sprintf("%v: on node %v", xtc.ErrNameTaken, e.by) }
func (e takenError) Unwrap() error { return xtc.ErrNameTaken }

// localName is what the holder of key is registered as on node id.
func localName(id node.ID, key string) string { return "$cluster/" + id.String() + "/" + key }

// acquire claims key. The caller must bind or drop the hold.
func (lf *life) acquire(ctx context.Context, key string) (*hold, error) {
	c := lf.c
	ctx, cancel := within(ctx, lf.holding)
	defer cancel()
	var h *hold
	var taken bool
	err := c.await(ctx, func() bool {
		if old := lf.holds[key]; old != nil { // wait if it is on its way in or out
			taken = accepting(old.pid)
			return taken
		}
		lf.claims++
		h = &hold{claim: claim{key, node.Ref{Node: lf.id, Serial: lf.claims}}}
		lf.holds[key] = h
		return true
	})
	switch {
	case err != nil:
		return nil, err
	case taken:
		return nil, takenError{by: lf.id}
	}
	if err = lf.check(); err == nil {
		h.token, err = lf.record(ctx, h)
	}
	if lost := lf.check(); lost != nil {
		err = lost
	}
	if err != nil {
		_, refused := errors.AsType[takenError](err)
		lf.drop(h, !refused)
		return nil, err
	}
	return h, nil
}

// record bids for h until etcd has it, or another node's claim.
func (lf *life) record(ctx context.Context, h *hold) (Token, error) {
	for v := (verdict{}); ; {
		b := &bid{h, v.rev, make(chan verdict, 1)}
		lf.c.mu.Lock()
		lf.bids = append(lf.bids, b)
		lf.nudge()
		lf.c.mu.Unlock()
		select {
		case v = <-b.verdict:
		case <-ctx.Done():
			return 0, ended(ctx)
		}
		switch {
		case v.err != nil, v.ref == h.ref:
			return Token(v.rev), v.err
		case v.ref.Node != lf.id && v.ref.Node != 0:
			return 0, takenError{v.ref.Node, v.rev}
		}
	}
}

// bind makes h last as long as pid, and pid no longer than the lease.
func (lf *life) bind(h *hold, pid proc.PID, registered bool) {
	lf.c.mu.Lock()
	h.pid, h.registered, h.unwatch = pid, registered, lf.c.onExit(pid, func() { lf.drop(h, true) })
	lf.c.changed.fire()
	lf.c.mu.Unlock()
	if lf.check() != nil { // vacate may have come too early to see it
		pid.Stop(lf.stopReason())
	}
	if lf.until(killAt) <= 0 {
		pid.Kill()
	}
}

func (lf *life) drop(h *hold, written bool) {
	c := lf.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if lf.holds[h.key] != h {
		return
	}
	if delete(lf.holds, h.key); written {
		lf.release(h.claim)
	}
	c.changed.fire()
}

func (lf *life) holders() (pids []proc.PID) {
	lf.c.mu.Lock()
	defer lf.c.mu.Unlock()
	for _, h := range lf.holds {
		if h.pid != (proc.PID{}) {
			pids = append(pids, h.pid)
		}
	}
	return pids
}

// A holder is the Spec of a process that starts under a hold, and takes it over.
type holder struct {
	lf   *life
	hold *hold
	spec func(Token) proc.Spec
}

func (s holder) Start(ctx context.Context, opts ...proc.Option) (pid proc.PID, err error) {
	lf, name := s.lf, localName(s.lf.id, s.hold.key)
	defer func() { // also if the user's function panics
		holder := pid
		if holder == (proc.PID{}) { // one that was killed in its Init may still be running
			holder, _ = proc.Whereis(lf.c.loop, name)
		}
		if holder == (proc.PID{}) {
			lf.drop(s.hold, true)
		} else {
			lf.bind(s.hold, holder, false)
		}
	}()
	spec := s.spec(s.hold.token)
	if spec == nil {
		return pid, invalid("nil Spec")
	}
	ctx, cancel := within(ctx, lf.holding)
	defer cancel()
	if pid, err = spec.Start(ctx, append(opts[:len(opts):len(opts)], proc.WithName(name))...); err != nil {
		return proc.PID{}, err
	}
	_ = proc.Register(lf.c.loop, name, pid) // in case the Spec gave it a name of its own
	return pid, nil
}
