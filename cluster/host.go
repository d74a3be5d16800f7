package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// maxActivations bounds the requests that one host works on. Others wait in its mailbox.
const maxActivations = 4096

var (
	// activate takes a key. It answers with the entity's Ref, or with one that has only
	// the node to ask instead.
	activate = svr.NewMethod[string, string]("goxtc.cluster.activate")

	errStart = errors.New("cluster: the entity did not start")
)

// Entities returns the Spec of a host for the entities of a kind, which has 1 to 255 bytes
// and no slash. Start it, under a supervisor, on each node that is to run them. When
// [Cluster.Entity] asks for a key that nobody holds, one host starts spec(key, token).
//
// An entity stays on its node until it exits, as a server with [svr.Def.Idle] does by
// itself, and is started again only when it is next asked for. It is stopped with
// [ErrLeaseLost] if the node loses its lease, and with [xtc.ErrShutdown] if its host exits.
func (c *Cluster) Entities(kind string, spec func(key string, token Token) proc.Spec) proc.Spec {
	return svr.Def[*host]{
		Init: func(p *proc.Proc) (*host, error) {
			if err := c.checkSpec(p, checkLabel("kind", kind), spec == nil); err != nil {
				return nil, err
			}
			h := &host{c: c, kind: kind, spec: spec, room: make(chan struct{}, maxActivations)}
			return h, h.init(p)
		},
		Routes: []svr.Route[*host]{svr.HandleDeferred(activate, (*host).activate)},
	}
}

type host struct {
	c    *Cluster
	kind string
	spec func(string, Token) proc.Spec
	tree proc.PID // the entities' supervisor
	room chan struct{}
	busy sync.WaitGroup
}

func (h *host) init(p *proc.Proc) (err error) {
	c, topic := h.c, hostKeys+h.kind
	if err := proc.Register(c.loop, fmt.Sprintf("$cluster/%v/%s", c.agent.Self(), topic), p.Self()); err != nil {
		return fmt.Errorf("cluster: this node hosts %q already: %w", h.kind, xtc.ErrNameTaken)
	}
	if h.tree, err = (sup.Tree{}).Start(p, proc.WithLink()); err != nil {
		return err
	}
	withdraw := c.offer(topic, p.Self())
	p.AtExit(func(error) {
		withdraw()
		h.tree.Stop(xtc.ErrShutdown)
		if h.tree.Wait(context.WithoutCancel(p)) != nil {
			h.tree.Kill()
		}
		h.busy.Wait()
	})
	return c.published(p, topic)
}

func (h *host) activate(ctx context.Context, key string, reply svr.Reply[string]) error {
	if err := checkName("key", key); err != nil {
		return err
	}
	select {
	case h.room <- struct{}{}:
	case <-ctx.Done():
		return ended(ctx)
	}
	h.busy.Go(func() {
		defer func() { <-h.room }()
		ctx, cancel := within(context.Background(), ctx) // these waits are not the host's
		defer cancel()
		ref, err := h.start(ctx, key)
		_ = reply.Send(ref.String(), err) // the caller may have left
	})
	return nil
}

func (h *host) start(ctx context.Context, key string) (node.Ref, error) {
	lf := h.c.life.Load()
	if err := lf.check(); err != nil {
		return node.Ref{}, err
	}
	s := entitySpec{lf, entityKey(h.kind, key), func(t Token) proc.Spec { return h.spec(key, t) }}
	pid, err := sup.OnDemand(h.tree, localName(lf.id, s.key), s).Resolve(ctx)
	if away, ok := errors.AsType[heldElsewhere](err); ok {
		return node.Ref{Node: away.by}, nil
	}
	if err != nil && ctx.Err() == nil && lf.check() == nil && accepting(h.tree) {
		err = fmt.Errorf("%w: %w", errStart, err)
	}
	return lf.node.Export(pid), err
}

// heldElsewhere is a takenError that no Init of the user's can be mistaken for.
type heldElsewhere struct{ by node.ID }

func (e heldElsewhere) Error() string { return "held by " + e.by.String() }

type entitySpec struct {
	lf   *life
	key  string
	spec func(Token) proc.Spec
}

func (s entitySpec) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	h, err := s.lf.acquire(ctx, s.key)
	if taken, ok := errors.AsType[takenError](err); ok {
		err = heldElsewhere{taken.by}
	}
	if err != nil {
		return proc.PID{}, err
	}
	return holder{s.lf, h, s.spec}.Start(ctx, opts...)
}
