package durable

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// effectSize is about the memory of an effect besides its data.
const effectSize = 256

var errNoTurn = invalid("the context is not that of a durable handler that is running")

// turnOf returns the turn whose handler has ctx, or nil. A server that the handler calls gets
// the values of its context, but not its turn.
func turnOf(ctx context.Context) *turn {
	if t, _ := ctx.Value(turnKey{}).(*turn); t != nil && t.server.p == core.From(ctx) {
		return t
	}
	return nil
}

// add lets f add an effect of size bytes to t, which may be nil, unless that is over or full.
func (t *turn) add(size int, f func()) error {
	if t == nil {
		return errNoTurn
	}
	size += effectSize
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.over:
		return errNoTurn
	case t.count == maxEffects || t.bytes+size > maxTurnBytes:
		return fmt.Errorf("%w: a turn has at most %d effects, of %d bytes in all", xtc.ErrLimit, maxEffects, maxTurnBytes)
	}
	t.count, t.bytes = t.count+1, t.bytes+size
	f()
	return nil
}

// mustAdd is add for a function with no result. Past a limit, the turn fails when it ends.
func (t *turn) mustAdd(size int, f func()) {
	switch err := t.add(size, f); {
	case err == errNoTurn: //nolint:errorlint // add's own
		panic(err)
	case err != nil:
		t.mu.Lock()
		defer t.mu.Unlock()
		t.err = err
	}
}

// Send has m handled at to, with exactly one effect on its state. It takes a handler's context,
// and has effect if, and only if, that turn commits. Messages from one server to another are
// handled in order, and one whose handler fails is tried again: see [Def.Attempts].
//
// It gives [xtc.ErrFull] if to has [Config.MaxBacklog] messages waiting.
func Send[Req, Resp any](ctx context.Context, m *svr.Method[Req, Resp], to ID, req Req) error {
	t := turnOf(ctx)
	task, err := t.newTask(ctx, methodOf(m), to, &req)
	if err != nil {
		return err
	}
	return t.send(task)
}

func (t *turn) send(m Task) error {
	s := t.server
	if m.To != s.id || !t.isTask { // else a server could not work its own backlog off
		if err := s.run.backlogs.admit(m.To); err != nil {
			return err
		}
	}
	m.From, m.Sent = s.id, now()
	return t.add(len(m.Data), func() { t.sends = append(t.sends, m) })
}

// newTask checks and encodes a message or timer of t, which may be nil.
func (t *turn) newTask(ctx context.Context, m *call.Method, to ID, req any) (none Task, err error) {
	switch {
	case t == nil:
		return none, errNoTurn
	case m == nil:
		return none, invalid("the Method is nil")
	}
	k, err := t.server.run.kindOf(to)
	if err != nil {
		return none, err
	}
	route, err := k.route(m.Label)
	if err != nil {
		return none, err
	}
	if sent := reflect.TypeOf(req).Elem(); sent != route.req {
		return none, fmt.Errorf("%w: %q of %s takes %v, not %v", svr.ErrUnhandled, m.Label, k.name, route.req, sent)
	}
	body, err := encodeBody(ctx, req, maxMessage)
	if err != nil {
		return none, err
	}
	data, err := sealTask(call.MetadataOf(ctx), body)
	return Task{To: to, Method: m.Label, Data: data}, err
}

// encodeBody returns the bytes of a request that is made under ctx.
func encodeBody(ctx context.Context, req any, limit int) ([]byte, error) {
	if id := svr.Metadata(ctx, requestKey); len(id) > maxName {
		return nil, tooLarge("the request ID", len(id), maxName)
	}
	return encode(req, limit)
}

// SetTimer has m handled by this server at or after the given time, once, whether or not the
// server is in memory then. It replaces the timer of that name, which has 1 to 255 bytes. It takes
// a handler's context, and has effect if, and only if, that turn commits.
func SetTimer[Req, Resp any](ctx context.Context, name string, at time.Time, m *svr.Method[Req, Resp], req Req) error {
	if name == "" || len(name) > maxName {
		return invalid("a timer's name has 1 to %d bytes, not %d", maxName, len(name))
	}
	t := turnOf(ctx)
	task, err := t.newTask(ctx, methodOf(m), Self(ctx), &req)
	if err != nil {
		return err
	}
	task.Timer, task.Sent, task.Due = name, now(), storeTime(at)
	return t.add(len(task.Data), func() { t.timers.put(task) })
}

// StopTimer removes this server's timer of that name, if the turn commits. It panics unless ctx
// is that of a running handler.
func StopTimer(ctx context.Context, name string) {
	t := turnOf(ctx)
	t.mustAdd(0, func() {
		if len(name) <= maxName {
			t.timers.put(Task{Timer: name})
		}
	})
}

// AfterCommit runs f, in order and at most once: for a broadcast, for instance. It runs in the
// server's process, after the turn's commit and before its answer. Later turns may have changed
// the state by then, so give f copies. AfterCommit panics unless ctx is that of a running handler.
func AfterCommit(ctx context.Context, f func()) {
	t := turnOf(ctx)
	t.mustAdd(0, func() { t.after = append(t.after, f) })
}

// Delete erases the server's state and timers when the turn commits, but for the timers that
// the handler goes on to set. Request IDs and messages stay, and the next turn starts from the
// zero state. It panics unless ctx is that of a running handler.
func Delete(ctx context.Context) {
	t := turnOf(ctx)
	t.mustAdd(0, func() { t.deleted, t.timers = true, timerChanges{cleared: true} })
}

// Self returns the ID of the server whose handler has ctx, or else the zero ID.
func Self(ctx context.Context) ID {
	if t := turnOf(ctx); t != nil {
		return t.server.id
	}
	return ID{}
}
