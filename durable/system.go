package durable

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// Config is what a System is made from.
type Config struct {
	// Store is required. The System does not close it.
	Store Store

	// Defs lists every kind that is run, called or sent to.
	Defs []AnyDef

	// Cluster, if set, spreads the servers over the nodes that run a System with their Kind, and
	// keeps those even. The System must be started on its loop. A start fails with
	// [ErrOtherStore] unless the nodes share their Store. By default the servers run on the
	// loop that starts the System.
	Cluster Cluster

	// KeepRequests is how long the IDs of [WithRequestID] are kept. Zero is a day.
	KeepRequests time.Duration

	// MaxBacklog is how many messages may wait for one server before more are refused with
	// [xtc.ErrFull]. Those that are on their way may still be stored, and a backlog that stays
	// within a sixteenth of the limit may count as full. Zero is 100,000.
	MaxBacklog int

	_ struct{}
}

// A System is a [proc.Spec]. It runs the servers, and delivers their messages and timers.
type System struct {
	cfg   Config
	kinds map[Kind]*kind
	names []Kind // in the order of the Defs
	casts *kind
	stats stats

	run     atomic.Pointer[run] // the latest to have started
	mu      sync.Mutex
	running bool          // from the beginning of a start to the end of the stop
	waiters core.WaitList // for the next run
}

// New returns a System that has not started. A Config that makes no sense gives
// [xtc.ErrInvalid], with the name of the field at fault.
func New(cfg Config) (*System, error) {
	switch {
	case isNil(cfg.Store):
		return nil, invalid("the Config has no Store")
	case cfg.Cluster != nil && isNil(cfg.Cluster):
		return nil, invalid("the Cluster is a nil pointer")
	case cfg.KeepRequests < 0 || cfg.MaxBacklog < 0:
		return nil, invalid("KeepRequests or MaxBacklog is negative")
	}
	cfg.KeepRequests, cfg.MaxBacklog = cmp.Or(cfg.KeepRequests, 24*time.Hour), cmp.Or(cfg.MaxBacklog, 100_000)
	s := &System{cfg: cfg, kinds: map[Kind]*kind{}, casts: newCastKind()}
	for i, d := range cfg.Defs {
		if isNil(d) {
			return nil, invalid("Defs[%d] is nil", i)
		}
		k, err := d.compile()
		switch {
		case err != nil:
			return nil, invalid("Defs[%d]: %w", i, err)
		case s.kinds[k.name] != nil:
			return nil, invalid("Defs[%d] repeats the Kind %q", i, k.name)
		}
		s.kinds[k.name], s.names = k, append(s.names, k.name)
	}
	return s, nil
}

func isNil(v any) bool {
	return v == nil || reflect.ValueOf(v).Kind() == reflect.Pointer && reflect.ValueOf(v).IsNil()
}

// Start starts the System, which may be started again once it has exited. A stop lets the
// calls that it has taken finish. Messages and timers wait in the store for the next start.
func (s *System) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	return proc.Init((&run{System: s}).init).Start(ctx, opts...)
}

// Addr returns the address of a server, for any [svr.Method]. A call to it is sent again,
// until its context ends, if the store fails or the server's node is lost; it has one effect
// at most. A Cast to it returns once it is stored, and is then a message as [Send] makes them.
func (s *System) Addr(id ID) proc.Addr {
	k, err := s.kindOf(id)
	return &address{s, k, id, err}
}

func (s *System) kindOf(id ID) (*kind, error) {
	switch k := s.kinds[id.Kind]; {
	case k == nil:
		return nil, invalid("no Def has the Kind %q", id.Kind)
	case len(id.Key) > maxKey:
		return nil, tooLarge("the key", len(id.Key), maxKey)
	default:
		return k, nil
	}
}

// restartWait is how long callers wait for a supervisor to restart a System that has failed.
const restartWait = 5 * time.Second

var errNotRunning = fmt.Errorf("%w: the durable System is not running", xtc.ErrNoProc)

// current returns the run that takes the calls of self, which may be nil.
func (s *System) current(self *core.Proc) *run {
	if r := s.run.Load(); r != nil && !r.stopping.Load() {
		return r
	}
	if r := runOf(self); r != nil && r.System == s { // handlers also run during a start and a stop
		return r
	}
	return nil
}

// await is current that waits for a restart.
func (s *System) await(ctx context.Context) (*run, error) {
	self := core.From(ctx)
	if r := s.current(self); r != nil {
		return r, nil
	}
	last := s.run.Load()
	if last == nil {
		return nil, errNotRunning
	}
	w := core.WaiterOf(ctx, self, last.loop)
	defer w.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.run.Load() == last && last.restartBy.When > 0 {
		_ = w.AwaitUntil(&s.mu, &s.waiters, last.restartBy, "the restart", func() bool { return s.run.Load() != last })
	}
	if r := s.current(self); r != nil {
		return r, nil
	}
	return nil, cmp.Or(w.Err(), errNotRunning)
}

// requestKey is the key of a request ID in a call's metadata.
const requestKey = "durable-request-id"

// WithRequestID marks the calls made under ctx: a repeat gets the first one's answer, and has no
// effect. The ID has up to 255 bytes, and is that of one request to one server; another request
// under it gives [ErrRequestID]. A turn that fails is not recorded, so its repeat runs again.
// An empty ID marks nothing.
//
// The mark goes with the call's metadata as far as the first durable handler, and no further.
func WithRequestID(ctx context.Context, id string) context.Context {
	return svr.WithMetadata(ctx, requestKey, id)
}
