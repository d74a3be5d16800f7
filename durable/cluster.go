package durable

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A Cluster places servers on nodes. A *cluster.Cluster is one.
type Cluster interface {
	// Host returns the Spec of the process that runs this node's share of a kind's entities.
	Host(kind string, spec func(key string) proc.Spec) proc.Spec
	// Entity returns the address of one, wherever it runs.
	Entity(kind, key string) proc.Addr
}

// Each Kind is a kind of entity. One entity of that says which store its node has, and the
// others are the servers.
const (
	entityPrefix = "durable."
	serverPrefix = "/" // which also keeps an empty key from being an entity's
	storeEntity  = "store"
)

var whichStore = svr.NewMethod[struct{}, string]("durable.store").Idempotent()

// alone reports whether r runs every server itself.
func (r *run) alone() bool { return r.cfg.Cluster == nil }

func (r *run) entity(kind Kind, key string) proc.Addr {
	return r.cfg.Cluster.Entity(entityPrefix+string(kind), key)
}

// host has this node run its share of each kind. It compares stores before that, and again
// after it in case another node was starting too. Each call compares them as well.
func (r *run) host() error {
	if r.alone() {
		return nil
	}
	if err := r.compareStores(); err != nil {
		return err
	}
	for _, name := range r.names {
		p, err := r.startPart("host of "+string(name), r.cfg.Cluster.Host(entityPrefix+string(name), r.entitySpec(r.kinds[name])))
		if err != nil {
			return err
		}
		r.hosts = append(r.hosts, p)
	}
	return r.compareStores()
}

func (r *run) entitySpec(k *kind) func(key string) proc.Spec {
	return func(key string) proc.Spec {
		if key, ok := strings.CutPrefix(key, serverPrefix); ok {
			return serverSpec{r, k, k.name.ID(key)}
		}
		return svr.Def[string]{
			Init: func(*proc.Proc) (string, error) { return r.storeID, nil },
			Routes: []svr.Route[string]{
				svr.Handle(whichStore, func(id string, _ context.Context, _ struct{}) (string, error) { return id, nil }),
			},
		}
	}
}

func (r *run) compareStores() error {
	for _, name := range r.names {
		switch id, err := whichStore.Call(r.p.Context(), r.entity(name, storeEntity), struct{}{}); {
		case errors.Is(err, xtc.ErrNoProc) && !errors.Is(err, xtc.ErrNodeDown): // no node hosts the kind
		case err != nil:
			return fmt.Errorf("durable: asking the cluster for the store of %s: %w", name, err)
		case id != r.storeID:
			return fmt.Errorf("%w: this one's is %s, and the cluster keeps %s in %s", ErrOtherStore, r.storeID, name, id)
		}
	}
	return nil
}
