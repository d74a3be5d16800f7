package cluster

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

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
		h.token, err = lf.write(ctx, h.claim)
	}
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		lf.lose(errExpelled)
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

// write records a claim. Each try names the revision that it replaces, so one that
// arrives late cannot overwrite a later claim.
func (lf *life) write(ctx context.Context, cl claim) (Token, error) {
	c, key := lf.c, lf.c.root+cl.key
	for replaces := int64(0); ; {
		resp, err := persist(ctx, c.cfg.Lease, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return c.etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", replaces)).
				Then(clientv3.OpPut(key, cl.ref.String(), clientv3.WithLease(lf.lease))).
				Else(clientv3.OpGet(key)).Commit()
		})
		if err != nil {
			return 0, err
		}
		if resp.Succeeded {
			return Token(resp.Header.Revision), nil
		}
		replaces = 0
		if kvs := resp.Responses[0].GetResponseRange().Kvs; len(kvs) > 0 {
			switch ref := parseRef(string(kvs[0].Value)); {
			case ref == cl.ref:
				return Token(kvs[0].ModRevision), nil
			case ref.Node != lf.id && ref.Node != 0:
				return 0, takenError{ref.Node, kvs[0].ModRevision}
			}
			replaces = kvs[0].ModRevision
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
