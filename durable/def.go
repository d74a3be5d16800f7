package durable

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// The limits. docs/durable.md states each.
const (
	maxKey       = 500
	maxName      = 255 // of a method, a timer or a request ID
	maxState     = 4 << 20
	maxMessage   = 1 << 20 // a request or an answer
	maxEffects   = 10_000  // of a turn
	maxTurnBytes = 16 << 20
	maxCrashes   = 10 // of a server during the turns of one call, message or timer
)

// A Kind names one sort of durable server. There is a server of it for every key. It has 1 to
// 100 ASCII letters, digits, dots, dashes and underscores.
type Kind string

var validKind = regexp.MustCompile(`^[A-Za-z0-9._-]{1,100}$`)

// An ID names one durable server. The key is any bytes, up to 500.
type ID struct {
	Kind Kind
	Key  string
}

// ID returns the ID of k's server for key.
func (k Kind) ID(key string) ID { return ID{k, key} }

// String returns the kind and the quoted key.
func (id ID) String() string { return string(id.Kind) + "/" + strconv.Quote(id.Key) }

// Compare orders IDs by kind and then by key, as [strings.Compare] does.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Key, other.Key))
}

// A Def describes the servers of a Kind. A key that has never been used starts from the zero S.
//
// S, the requests and the responses are encoded as values between nodes are, and [New] refuses
// a type that would not come back whole.
type Def[S any] struct {
	Kind Kind

	// Routes are from [svr.Handle]. A turn's answer is part of its commit, so none is deferred.
	Routes []svr.Route[*S]

	// Interceptors run around every call, message and timer, and around the answer to a
	// repeated request ID. A message or timer has its sender's metadata, and is a Cast.
	Interceptors []svr.Interceptor

	// Version is stored with the state. Migrate makes an S from state of a lower version. Its
	// decode takes a pointer to a type that has every field that was stored.
	Version int
	Migrate func(from int, decode func(into any) error) (S, error)

	Idle time.Duration // how long an unused server stays in memory; zero is a minute

	// Attempts is how often a message or timer may fail before it is parked. The pauses
	// double from 100 ms to a minute. Zero is 10, which takes about a minute.
	Attempts int

	_ struct{}
}

// AnyDef is a Def of any state.
type AnyDef interface{ compile() (*kind, error) }

// A kind is a Def that has been checked, with its type hidden. A state is a *S.
type kind struct {
	name         Kind
	routes       map[string]*route
	interceptors []svr.Interceptor
	version      int
	idle         time.Duration
	attempts     int
	newState     func() any
	migrate      func(from int, decode func(any) error) (any, error) // may be nil
	zero         []byte                                              // the encoding of a new state
}

type route struct {
	method    *call.Method
	handler   call.Handler
	req, resp reflect.Type
}

func (d Def[S]) compile() (*kind, error) {
	if !validKind.MatchString(string(d.Kind)) {
		return nil, fmt.Errorf("the Kind %q is not 1 to 100 letters, digits, dots, dashes and underscores", d.Kind)
	}
	k, err := d.build()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.Kind, err)
	}
	return k, nil
}

func (d Def[S]) build() (k *kind, err error) {
	switch {
	case d.Version < 0 || d.Idle < 0 || d.Attempts < 0:
		return nil, errors.New("one of Version, Idle and Attempts is negative")
	case slices.ContainsFunc(d.Interceptors, func(i svr.Interceptor) bool { return i == nil }):
		return nil, errors.New("one of the Interceptors is nil")
	}
	k = &kind{
		name: d.Kind, routes: map[string]*route{}, interceptors: slices.Clone(d.Interceptors), version: d.Version,
		idle: cmp.Or(d.Idle, time.Minute), attempts: cmp.Or(d.Attempts, 10), newState: func() any { return new(S) },
	}
	if k.zero, err = encode(new(S), maxState); err != nil {
		return nil, fmt.Errorf("the state: %w", err)
	}
	if d.Migrate != nil {
		k.migrate = func(from int, decode func(any) error) (any, error) {
			s, err := d.Migrate(from, decode)
			return &s, err
		}
	}
	for i, r := range d.Routes {
		if err := k.addRoute(call.HandlerOf(r)); err != nil {
			return nil, fmt.Errorf("Routes[%d]: %w", i, err) //nolint:staticcheck // a field's name
		}
	}
	return k, nil
}

func (k *kind) addRoute(m *call.Method, h call.Handler) error {
	switch {
	case m == nil:
		return errors.New("it has no method or no handler")
	case h == nil:
		return fmt.Errorf("%q defers its reply", m.Label)
	case m.Label == "" || len(m.Label) > maxName || strings.HasPrefix(m.Label, "$"):
		return fmt.Errorf("the name %q is reserved, or over %d bytes", m.Label, maxName)
	case k.routes[m.Label] != nil:
		return fmt.Errorf("it repeats the method %q", m.Label)
	}
	r := &route{method: m, handler: h}
	r.req, r.resp = h.Types()
	for _, t := range []reflect.Type{r.req, r.resp} {
		if err := values.Check(t); err != nil {
			return fmt.Errorf("%q: %v: %w", m.Label, t, err)
		}
	}
	k.routes[m.Label] = r
	return nil
}

func (k *kind) route(method string) (*route, error) {
	if r := k.routes[method]; r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%w: %q by %s", svr.ErrUnhandled, method, k.name)
}

// restore returns the state that a store holds as sealed, and its encoding at k's version.
func (k *kind) restore(sealed []byte) (state any, encoded []byte, err error) {
	defer contain(&err)
	if state = k.newState(); sealed == nil {
		return state, k.zero, nil
	}
	version, data, err := unsealState(sealed)
	switch {
	case err != nil:
	case version == k.version:
		err = values.UnmarshalStrict(data, state)
	case version > k.version:
		err = fmt.Errorf("it has version %d, and this program knows only %d", version, k.version)
	case k.migrate == nil:
		err = fmt.Errorf("it has version %d rather than %d, and the Def has no Migrate", version, k.version)
	default:
		if state, err = k.migrate(version, func(into any) error { return values.UnmarshalStrict(data, into) }); err != nil {
			err = fmt.Errorf("migrating from version %d: %w", version, err)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	// A type that has gained a field encodes differently, which must not look like a change.
	// The limit is left to the turns, so that one can make an oversized state smaller.
	encoded, err = values.Marshal(state)
	return state, encoded, err
}

func invalid(format string, args ...any) error {
	return errs.Invalidf("durable: "+format, args...)
}

func tooLarge(what string, n, limit int) error {
	return fmt.Errorf("%w: %s has %d bytes, and the limit is %d", xtc.ErrTooLarge, what, n, limit)
}
