package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// An address leads to a server's client. It is a call.Address and a call.Keeper.
type address struct {
	system *System
	kind   *kind
	id     ID
	err    error // what is wrong with the id
}

func (a *address) String() string { return a.id.String() }
func (a *address) Key() call.Key  { return call.Key{Scope: a.kind, Name: a.id.Key} }

func (a *address) Loop() *core.Loop {
	if r := a.system.run.Load(); r != nil {
		return r.loop
	}
	return nil
}

func (a *address) Resolve(ctx context.Context) (proc.PID, error) {
	p, err := a.Find(ctx)
	return pidOf(p), err
}

func (a *address) Find(ctx context.Context) (*core.Proc, error) {
	if a.err != nil {
		return nil, a.err
	}
	r, err := a.system.await(ctx)
	if err != nil {
		return nil, err
	}
	return r.client(a.kind, a.id)
}

func (a *address) Current() *core.Proc {
	r := a.system.current(nil)
	if r == nil || a.err != nil {
		return nil
	}
	p, _ := r.client(a.kind, a.id) // Find reports the error
	return p
}

func pidOf(p *core.Proc) proc.PID    { return proc.PID(p.PID()) }
func procOf(pid proc.PID) *core.Proc { return core.PID(pid).Proc() }

// A cast is stored by a durable server of the library's own, of which each run has one. So
// it is stored once, and does not wait for its receiver.
const castKind Kind = "$cast"

var (
	storeCast = svr.NewMethod[castRequest, struct{}]("durable.cast")
	claimID   = svr.NewMethod[[]byte, struct{}]("durable.claim") // takes the digest of a cast
)

type castRequest struct {
	Kind              Kind
	Key, Method, Data []byte
}

func newCastKind() *kind {
	send := func(_ *struct{}, ctx context.Context, c castRequest) (none struct{}, err error) {
		return none, turnOf(ctx).send(Task{To: c.Kind.ID(string(c.Key)), Method: string(c.Method), Data: c.Data})
	}
	claim := func(*struct{}, context.Context, []byte) (none struct{}, err error) { return none, nil }
	k, _ := Def[struct{}]{Kind: castKind, Routes: []svr.Route[*struct{}]{svr.Handle(storeCast, send), svr.Handle(claimID, claim)}}.build()
	return k
}

// messageLimit is that of a request to k. A cast has been measured before it was wrapped.
func (k *kind) messageLimit() int {
	if k.name == castKind {
		return codec.MaxBytes
	}
	return maxMessage
}

// Keep is call.Keeper's.
func (a *address) Keep(ctx context.Context, cast call.Request) error {
	if a.err != nil {
		return a.err
	}
	c := cast.Header()
	body, err := a.kind.encodeRequest(cast)
	if err != nil {
		return err
	}
	data, err := sealTask(call.MetadataOf(c.Ctx), body)
	if err != nil {
		return err
	}
	r, err := a.system.await(ctx)
	if err != nil {
		return err
	}
	to := &address{system: a.system, kind: a.system.casts, id: castKind.ID(fmt.Sprintf("%016x", r.session))}
	if id := svr.Metadata(c.Ctx, requestKey); id != "" {
		if err := a.checkID(ctx, r, to, id, digest(c.Method.Label, body)); err != nil {
			return err
		}
	}
	_, err = storeCast.Call(WithRequestID(ctx, ""), to, castRequest{a.id.Kind, []byte(a.id.Key), []byte(c.Method.Label), data})
	return err
}

// checkID refuses a cast whose ID belongs to another request. The receiver has a record of those
// that it has handled, and the run's server of casts keeps one of those that may still wait.
// What gets past both is found by the receiver, and parked.
func (a *address) checkID(ctx context.Context, r *run, casts *address, id string, sum []byte) error {
	misused := fmt.Errorf("%w: %q", ErrRequestID, id)
	found, _ := r.peek(ctx, Query{ID: a.id, Requests: []string{id}}) // a failure of the store must not fail the cast
	for _, record := range found.Requests {
		if first, _, err := unsealRequest(record.Data); err == nil && !bytes.Equal(first, sum) {
			return misused
		}
	}
	_, err := claimID.Call(WithRequestID(ctx, string(digest(a.id.String(), []byte(id)))), casts, sum)
	if errors.Is(err, ErrRequestID) {
		return misused
	}
	return err
}

// encodeRequest returns the bytes of r's request, if k handles that.
func (k *kind) encodeRequest(r call.Request) ([]byte, error) {
	c := r.Header()
	route, err := k.route(c.Method.Label)
	if err != nil {
		return nil, err
	}
	if err := route.handler.Open(r, route.method); err != nil {
		return nil, err
	}
	req, _ := r.Slots()
	return encodeBody(c.Ctx, req, k.messageLimit())
}
