package node

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/proc"
)

// An Encoding says how Go values and errors cross. The zero Encoding is CBOR with the
// built-in types and errors. Peers need the same codec, but not the same lists.
type Encoding struct {
	_ struct{}

	// Codec is [CBOR] if nil.
	Codec Codec

	// Types lists what may be a message's Value, besides booleans, numbers, strings,
	// []byte, []string, struct{}, time.Time, time.Duration and PIDs.
	Types []Type

	// Errors lists sentinels that [errors.Is] is to find after a crossing, besides this
	// module's and those of packages context and io. They are known by their text. Any
	// other error keeps only its text.
	Errors []error
}

// A Codec turns values into bytes and back. Any goroutine may use it. It must write a
// [proc.PID] through MarshalText, and read it through UnmarshalText.
type Codec interface {
	// Name identifies the format to peers, in at most 255 bytes.
	Name() string

	// Check says why values of type t would not come back as they were sent.
	Check(t reflect.Type) error

	// Marshal returns new bytes for the value that v points to.
	Marshal(v any) ([]byte, error)

	// Unmarshal fills the zero value that v points to, and keeps none of data. An error
	// that matches [ErrProtocol] means that no Marshal gives data, and ends the link.
	Unmarshal(data []byte, v any) error
}

// A Type is a type that may be a message's Value.
type Type struct {
	name string
	t    reflect.Type
}

// NewType returns the Type T, which peers know by name. T and *T are different types.
func NewType[T any](name string) Type { return Type{name, reflect.TypeFor[T]()} }

// Undecoded is the Value of a message that this node could not decode, as the type is not
// in its Encoding or has changed. Err names the field, and is logged once a minute for each
// type. Sent on, it arrives as the original.
type Undecoded struct {
	Type string
	Data []byte
	Err  error

	origin origin
}

func builtinTypes() []Type {
	return []Type{
		NewType[bool]("bool"), NewType[string]("string"), NewType[[]byte]("[]byte"), NewType[[]string]("[]string"),
		NewType[int]("int"), NewType[int8]("int8"), NewType[int16]("int16"), NewType[int32]("int32"), NewType[int64]("int64"),
		NewType[uint]("uint"), NewType[uint8]("uint8"), NewType[uint16]("uint16"), NewType[uint32]("uint32"), NewType[uint64]("uint64"),
		NewType[float32]("float32"), NewType[float64]("float64"), NewType[struct{}]("struct{}"),
		NewType[time.Time]("time.Time"), NewType[time.Duration]("time.Duration"), NewType[proc.PID]("proc.PID"),
	}
}

// An encoding is an Encoding that has been checked and indexed.
type encoding struct {
	codec     Codec
	names     map[reflect.Type]string
	types     map[string]reflect.Type
	sentinels []sentinel
	plans     sync.Map // *plan by the type of a pointer to the value

	mu     sync.Mutex
	warned map[reflect.Type]time.Time // of an Undecoded; under nil for types that are not listed
}

// A plan is what is known of a type.
type plan struct {
	err     error // why it cannot cross
	hasPIDs bool
}

func newEncoding(c Encoding) (*encoding, error) {
	e := &encoding{codec: c.Codec, names: map[reflect.Type]string{}, types: map[string]reflect.Type{}, warned: map[reflect.Type]time.Time{}}
	if e.codec == nil {
		e.codec = CBOR()
	}
	if len(e.codec.Name()) > maxName {
		return nil, invalid("the codec's name has over %d bytes", maxName)
	}
	for i, t := range slices.Concat(c.Types, builtinTypes()) {
		switch {
		case t.name == "" || len(t.name) > maxLabel:
			return nil, invalid("Types[%d] needs a name of 1 to %d bytes", i, maxLabel)
		case e.types[t.name] == t.t:
			continue
		case e.types[t.name] != nil || e.names[t.t] != "":
			return nil, invalid("Types repeats the name %q or the type %v", t.name, t.t)
		case i < len(c.Types):
			if err := e.check(reflect.New(t.t).Interface()); err != nil {
				return nil, err
			}
		}
		e.names[t.t], e.types[t.name] = t.name, t.t
	}
	return e, e.addSentinels(c.Errors)
}

func (e *encoding) plan(v any) *plan {
	t := reflect.TypeOf(v)
	p, ok := e.plans.Load(t)
	if !ok {
		made := &plan{hasPIDs: holdsPIDs(t, map[reflect.Type]bool{})}
		if err := e.codec.Check(t.Elem()); err != nil {
			made.err = fmt.Errorf("%w: %v: %w", ErrCannotCross, t.Elem(), err)
		}
		p, _ = e.plans.LoadOrStore(t, made)
	}
	return p.(*plan)
}

// In check, encode and decode, v points to the value.

func (e *encoding) check(v any) error { return e.plan(v).err }

func (e *encoding) encode(v any) (data []byte, err error) {
	if raw, ok := v.(*call.Raw); ok {
		return *raw, nil
	}
	if err := e.check(v); err != nil {
		return nil, err
	}
	defer func() {
		if err = panicToError(recover(), err); err != nil {
			err = fmt.Errorf("%w: %v: %w", ErrCannotCross, reflect.TypeOf(v).Elem(), err)
		}
	}()
	return e.codec.Marshal(v)
}

func (l *link) decode(data []byte, by origin, v any) (err error) {
	if raw, ok := v.(*call.Raw); ok {
		*raw = bytes.Clone(data)
		return nil
	}
	e := l.node.enc
	p := e.plan(v)
	if p.err != nil {
		return p.err
	}
	defer func() {
		if err = panicToError(recover(), err); err != nil {
			reflect.ValueOf(v).Elem().SetZero()
			if by.id != 0 && errors.Is(err, ErrProtocol) { // which would end the link to the relay
				err = fmt.Errorf("a malformed value of node %v: %s", by.id, err.Error())
			}
			err = fmt.Errorf("%w: decoding %v: %w", ErrCannotCross, reflect.TypeOf(v).Elem(), err)
		}
	}()
	if err = e.codec.Unmarshal(data, v); err == nil && p.hasPIDs {
		binder{l, by}.rebind(reflect.ValueOf(v))
	}
	return err
}

// panicToError keeps a panic in a type's own marshalling from the link's goroutines.
func panicToError(panicked any, err error) error {
	if panicked != nil {
		return fmt.Errorf("panic: %v", panicked)
	}
	return err
}

// encodeValue makes v the value of rec.
func (n *Node) encodeValue(rec *record, v any) (err error) {
	if u, ok := v.(Undecoded); ok && u.Type != "" && len(u.Type) <= maxLabel {
		rec.label, rec.value = u.Type, bytes.Clone(u.Data)
		rec.origin = cmp.Or(u.origin, origin{id: n.cfg.ID, loop: n.loop.ID()}) // no codec vouches for it
		return nil
	}
	t := reflect.TypeOf(v)
	if rec.label = n.enc.names[t]; rec.label == "" {
		return fmt.Errorf("%w: %v is not in the Encoding's Types", ErrCannotCross, t)
	}
	ptr := reflect.New(t)
	ptr.Elem().Set(reflect.ValueOf(v))
	rec.value, err = n.enc.encode(ptr.Interface())
	return err
}

// decodeValue gives an error only for a violation.
func (l *link) decodeValue(rec *record) (v any, err error) {
	t := l.node.enc.types[string(rec.name)]
	switch {
	case l.relays(rec.to): // this node's release of the type might drop a field that both ends have
		return l.undecoded(rec, nil), nil
	case t == nil:
		err = fmt.Errorf("%w: %q is not in the Encoding's Types", ErrCannotCross, rec.name)
	default:
		ptr := reflect.New(t)
		if err = l.decode(rec.value, rec.origin, ptr.Interface()); err == nil {
			return ptr.Elem().Interface(), nil
		}
	}
	if errors.Is(err, ErrProtocol) {
		return nil, err
	}
	// The receiver gets the error too, but a switch on the Value's type would pass over it.
	if l.node.enc.mayWarn(t) {
		l.node.loop.Logger().Warn("message undecoded", "peer", l.peer.String(), "type", string(rec.name), "reason", err)
	}
	return l.undecoded(rec, err), nil
}

// relays reports whether this node passes mail for to on by another of its links.
func (l *link) relays(to Ref) bool {
	if _, local := l.node.localKey(to); local {
		return false
	}
	r, _ := l.target(to).Remote().(*remote)
	return r != nil && r.route.node == l.node
}

func (l *link) undecoded(rec *record, err error) Undecoded {
	return Undecoded{Type: string(rec.name), Data: bytes.Clone(rec.value), Err: err, origin: l.relayedOrigin(rec.origin)}
}

// mayWarn reports true once a minute for each t.
func (e *encoding) mayWarn(t reflect.Type) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last, ok := e.warned[t]; ok && time.Since(last) < time.Minute {
		return false
	}
	e.warned[t] = time.Now()
	return true
}
