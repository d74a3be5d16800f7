package sup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/text"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var (
	// ErrRestartLimit is the exit reason of a tree that gives up.
	ErrRestartLimit = errs.RestartLimit

	// ErrStuck is the exit reason of a tree with a child that is still running 5 s
	// after it was killed. The trees above it exit too, rather than start a second copy.
	ErrStuck = errs.Stuck
)

// A Strategy says which children are restarted when one must be.
type Strategy int

// The strategies.
const (
	OneForOne  Strategy = iota // that child alone
	OneForAll                  // all of them
	RestForOne                 // that child and those after it
)

// String returns the name of s's constant.
func (s Strategy) String() string {
	return text.Enum("Strategy", s, "OneForOne", "OneForAll", "RestForOne")
}

// Restart says after which exits a child is restarted.
type Restart int

// The kinds of child.
const (
	Permanent Restart = iota // after any
	Transient                // not after nil or [xtc.ErrShutdown]
	Temporary                // never, not even with its siblings
)

// String returns the name of r's constant.
func (r Restart) String() string {
	return text.Enum("Restart", r, "Permanent", "Transient", "Temporary")
}

// AutoShutdown says when the end of its significant children ends a tree.
type AutoShutdown int

// The choices. A child has finished when it has exited by itself and is not to be restarted.
const (
	Never          AutoShutdown = iota // no child may be significant
	AnySignificant                     // when one has finished
	AllSignificant                     // when the last that was running has finished
)

// String returns the name of a's constant.
func (a AutoShutdown) String() string {
	return text.Enum("AutoShutdown", a, "Never", "AnySignificant", "AllSignificant")
}

// NoRestarts is the [Tree.MaxRestarts] of a tree that gives up at the first failure.
const NoRestarts = -1

// A Child describes one of a tree's processes. If its Init returns [proc.ErrDone],
// it counts as finished rather than failed.
type Child struct {
	_ struct{}

	ID      string // unique in its tree; default Name, else generated
	Name    string // registered on the loop for each incarnation, if not empty
	Spec    proc.Spec
	Options []proc.Option // WithLoop and WithLink have no effect: the tree decides those
	Restart Restart

	// Shutdown is the time from Stop to Kill. The default is 5 s, and [xtc.Forever]
	// if Spec starts a Tree, or is a cluster's host or standby, which have limits of their own.
	Shutdown time.Duration

	// Significant makes the child count for [Tree.AutoShutdown]. It cannot be Permanent.
	Significant bool
}

// A Tree describes a supervisor. It is a [proc.Spec], so trees nest, up to 100 deep.
type Tree struct {
	_ struct{}

	Strategy Strategy

	// The tree gives up rather than make more than MaxRestarts restarts (default 3)
	// in any span of Within (default 5 s). A restart that fails to start counts.
	MaxRestarts int
	Within      time.Duration

	// A restart waits for MinBackoff (default none), and for twice as long each time
	// the same child fails again, with up to a quarter of jitter and never beyond
	// MaxBackoff (default 30 s or MinBackoff, whichever is more). A child that has
	// run for Within begins again at MinBackoff.
	MinBackoff time.Duration
	MaxBackoff time.Duration

	// AutoShutdown makes the tree stop its other children, and exit with [xtc.ErrShutdown],
	// once its significant ones have finished. One that the tree itself stops does not count.
	AutoShutdown AutoShutdown

	// ConcurrentStop says that the children from [StartChild] do not depend on each other. They
	// then stop side by side, and the tree answers other calls while [StopChild] waits for one.
	ConcurrentStop bool

	Children []Child
}

// Start starts the tree, and returns once all its children have started. If one
// fails to, those before it are stopped and the error wraps the child's. A Tree that
// makes no sense gives [xtc.ErrInvalid], with the field's name.
func (t Tree) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	by, _ := ctx.Value(launcherKey{}).(*launcher)
	return t.start(ctx, by, func(*proc.Proc) {}, opts)
}

// start calls born in the new process, before any child starts. The launcher may be nil.
func (t Tree) start(ctx context.Context, by *launcher, born func(*proc.Proc), opts []proc.Option) (proc.PID, error) {
	t, err := t.checked(1)
	if err != nil {
		return proc.PID{}, errs.Invalidf("sup.Tree.%w", err)
	}
	return svr.Def[*supervisor]{
		Init: func(p *proc.Proc) (*supervisor, error) {
			born(p)
			s := newSupervisor(p, t, by)
			return s, s.init()
		},
		Routes: routes(),
		Info:   (*supervisor).info,
	}.Start(ctx, append(slices.Clip(opts), proc.WithDrain(false), asSupervisor)...) // a stop must interrupt a start
}

const treeKind = "supervisor"

func asSupervisor(o *core.Options) { o.Kind = treeKind }

// runGrace is how long the processes outside Run's tree get to stop.
const runGrace = 30 * time.Second

// Run serves t on a new loop until ctx ends (nil) or the tree gives up. With a ctx
// from [os/signal.NotifyContext], a signal drains the children in reverse order, each
// within its Shutdown. Any other processes of the loop then get 30 s.
func Run(ctx context.Context, t Tree, opts ...xtc.Option) error {
	l, untilKilled := xtc.NewLoop(opts...), context.WithoutCancel(ctx)
	var left pendingKills
	// Stopping the tree, where the end of a start's context would kill it, keeps the
	// order even if not all children have started.
	pid, err := t.start(untilKilled, &launcher{pendingKills: &left}, func(p *proc.Proc) {
		if ctx.Err() != nil {
			p.Self().Stop(nil)
		}
		unhook := context.AfterFunc(ctx, func() { p.Self().Stop(nil) })
		p.AtExit(func(error) { unhook() })
	}, []proc.Option{proc.WithLoop(l)})
	if err == nil {
		if err = pid.Wait(untilKilled); err == nil {
			err = procOf(pid).ExitReason()
		}
		pid.Kill() // in case it was the caller's own Kill that ended the wait
	}
	started := pid != proc.PID{}
	if started && exits.ClassOf(err).Orderly() || !started && ctx.Err() != nil && errors.Is(err, xtc.ErrShutdown) {
		err = nil
	}
	grace := runGrace
	if stuck := left.awaitAll(); stuck != nil {
		if grace = killGrace; !errors.Is(err, ErrStuck) {
			err = errors.Join(err, stuck)
		}
	}
	limited, cancel := context.WithTimeout(untilKilled, grace)
	defer cancel()
	if late := l.Shutdown(limited); late != nil {
		return errors.Join(err, late)
	}
	return err
}

func procOf(pid proc.PID) *core.Proc { return core.PID(pid).Proc() }
