package durable

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// A turn is the handling of one call, message or timer, and its handler's context.
type turn struct {
	context.Context
	server    *server
	meta      call.Metadata // without the request ID
	requestID string
	known     pastRequests
	isTask    bool

	mu   sync.Mutex // the handler may give its context to other goroutines
	over bool
	effects

	answer []byte
	ran    bool // the handler, which may have changed the state
	failed bool // the handler, whatever the interceptors make of that
}

// effects are what a turn commits.
type effects struct {
	state   []byte // nil if it is unchanged
	deleted bool
	sends   []Task
	timers  timerChanges
	after   []func()
	record  *Request
	count   int
	bytes   int
	err     error // from a function that has no result to give it in
}

// changed reports whether running the turn again would be different from running it once.
func (e *effects) changed() bool { return e.state != nil || e.count > 0 || e.record != nil }

type turnKey struct{}

func (t *turn) Value(key any) any {
	switch key.(type) {
	case turnKey:
		return t
	case call.MetadataKey:
		return t.meta
	}
	return t.Context.Value(key)
}

func (s *server) newTurn(ctx context.Context, meta call.Metadata, known pastRequests) *turn {
	t := &turn{Context: ctx, server: s, known: known}
	t.requestID, t.meta = cutRequestID(meta)
	return t
}

func cutRequestID(meta call.Metadata) (id string, rest call.Metadata) {
	for i := 0; i < len(meta); i += 2 {
		if meta[i] == requestKey {
			return meta[i+1], slices.Concat(meta[:i], meta[i+2:])
		}
	}
	return "", meta
}

// run handles a request and then calls finish, even if the handler panics or ends its goroutine.
// If finish gets an error, t has no effects and the state is as it was.
func (t *turn) run(in *instance, inv svr.Invocation, body []byte, finish func(error)) {
	s := t.server
	var err error
	returned := false
	defer func() {
		if !returned {
			v := recover()
			if v == nil {
				v = errors.New("runtime.Goexit")
			}
			err = &proc.PanicError{Value: v, Stack: debug.Stack()}
			s.logPanic(inv.Method, err)
		}
		s.run.loop.SimEnter("", nil) // the handler may have slept
		if t.close(); err != nil {
			t.undo(in)
		}
		finish(err)
	}()
	err = t.handle(in, inv, body)
	returned = true
}

func (t *turn) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
}

// undo forgets what the handler has done.
func (t *turn) undo(in *instance) {
	if t.effects = (effects{}); t.ran {
		t.server.setState(in, in.state)
	}
}

func (s *server) setState(in *instance, encoded []byte) {
	if err := decode(encoded, s.state); err != nil {
		in.drop(err) // the next load says that the state cannot be used
	}
}

func (t *turn) handle(in *instance, inv svr.Invocation, body []byte) error {
	s := t.server
	route, err := s.kind.route(inv.Method)
	if err != nil {
		return err
	}
	req, resp := reflect.New(route.req).Interface(), reflect.New(route.resp).Interface()
	if err := decode(body, req); err != nil {
		return fmt.Errorf("%w: %w", svr.ErrUnhandled, err)
	}
	var sum []byte
	if t.requestID != "" {
		sum = digest(inv.Method, body)
	}
	_, repeated := t.known[t.requestID]
	if len(s.kind.interceptors) == 0 {
		err = t.invoke(t, route, req, resp, sum)
	} else {
		err = s.intercept(t, inv, req, func(ctx context.Context) error { return t.invoke(ctx, route, req, resp, sum) })
	}
	t.close()
	if repeated && err != nil {
		t.answer = nil
	} else if t.answer == nil {
		var bad error
		if t.answer, bad = encode(resp, maxMessage); err == nil {
			err = bad
		}
	}
	switch {
	case err != nil:
		return err
	case t.failed || repeated: // an interceptor cannot make either have effects
		t.undo(in)
		return nil
	}
	return t.conclude(in, sum)
}

// invoke runs the handler, unless t repeats a request.
func (t *turn) invoke(ctx context.Context, route *route, req, resp any, sum []byte) error {
	if past, repeated := t.known[t.requestID]; repeated {
		return t.repeat(past, sum)
	}
	t.ran, t.failed = true, true // which stands if an interceptor recovers a panic
	err := t.server.withoutStop(route.handler.Invoke(ctx, t.server.state, req, resp))
	t.failed = err != nil
	return err
}

// withoutStop carries out an svr.Stop, and returns its reason. The next call starts the server again.
func (s *server) withoutStop(err error) error {
	if err == nil || !exits.IsStop(err) {
		return err
	}
	s.p.Stop(errShutdown)
	if reason := exits.Reason(err); reason != nil {
		return &proc.ExitError{PID: pidOf(s.p), Reason: reason}
	}
	return nil
}

// repeat takes the answer from the record of t's request ID.
func (t *turn) repeat(record, sum []byte) error {
	first, answer, err := unsealRequest(record)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %v: the request %q: %w", ErrState, t.server.id, t.requestID, err)
	case !bytes.Equal(first, sum):
		return fmt.Errorf("%w: %q", ErrRequestID, t.requestID)
	}
	t.answer = answer
	return nil
}

// conclude completes the effects of a handler that has succeeded.
func (t *turn) conclude(in *instance, sum []byte) error {
	s := t.server
	switch {
	case t.err != nil:
		return t.err
	case t.deleted:
		s.setState(in, s.kind.zero)
	default:
		state, err := encode(s.state, max(maxState, len(in.state)))
		if err != nil {
			return fmt.Errorf("durable: the state of %v: %w", s.id, err)
		}
		if !bytes.Equal(state, in.state) {
			t.state = state
		}
	}
	if t.requestID != "" {
		t.record = &Request{t.requestID, sealRequest(sum, t.answer), storeTime(now().Add(s.run.cfg.KeepRequests))}
		t.known[t.requestID] = t.record.Data
		t.bytes += len(t.record.Data)
	}
	return nil
}

// intercept runs handler inside the kind's interceptors, as package svr does.
func (s *server) intercept(ctx context.Context, inv svr.Invocation, req any, handler func(context.Context) error) error {
	chain := s.kind.interceptors
	inv.Req = reflect.ValueOf(req).Elem().Interface()
	ran := false
	var next func(context.Context, int) error
	next = func(ctx context.Context, i int) error {
		if i == len(chain) {
			ran = true
			return handler(ctx)
		}
		return chain[i](ctx, inv, func(ctx context.Context) error { return next(ctx, i+1) })
	}
	if err := next(ctx, 0); err != nil || ran {
		return err
	}
	return svr.ErrUnhandled // a zero response would pass for an answer
}
