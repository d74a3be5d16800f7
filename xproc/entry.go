package xproc

import (
	"context"
	"os/exec"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
)

const (
	defaultGrace   = 5 * time.Second
	defaultTimeout = 10 * time.Second
	maxName        = 255
)

// An Entry is a root process that a child can run, with a typed argument.
type Entry[A any] struct {
	name     string
	spec     func(A) proc.Spec
	encoding node.Encoding
}

// NewEntry returns the entry that parent and child know by name, of 1 to 255 bytes. Only
// the child calls spec, so it may be nil in a program that starts another executable.
// The argument crosses as a call's request does, and may hold PIDs.
func NewEntry[A any](name string, spec func(A) proc.Spec) *Entry[A] {
	return &Entry[A]{name: name, spec: spec}
}

// WithEncoding returns a copy of e whose values and errors cross as enc says. It is
// needed for a type of your own in SendValue, and for a sentinel error of your own. The
// child uses that of the entry which it gives to [Main].
func (e *Entry[A]) WithEncoding(enc node.Encoding) *Entry[A] {
	return &Entry[A]{e.name, e.spec, enc}
}

// AnyEntry is an [*Entry] with any type of argument.
type AnyEntry interface{ entry() entry }

// An entry is an Entry as a child sees it.
type entry struct {
	name     string
	encoding node.Encoding
	boot     func(*host) proc.Spec // nil if it cannot be run
}

func (e *Entry[A]) entry() entry {
	if e == nil || e.spec == nil {
		return entry{}
	}
	return entry{e.name, e.encoding, func(h *host) proc.Spec { return bootServer(h, e.spec) }}
}

// Config says how to run a child. The zero Config works.
type Config struct {
	// Command returns a fresh command for each start. Nil is this executable, with no
	// arguments. A nil Stdout or Stderr is the parent's.
	Command func() *exec.Cmd

	// Grace is the time from Stop to SIGKILL. The default is 5 s. Kill is SIGKILL at once.
	Grace time.Duration

	// Timeout is how long a child may miss its heartbeats before it is killed as frozen.
	// A busy process does not delay them. The default is 10 s, and the least is 10 ms.
	// A child has as long to reach Main, but never under 10 s.
	Timeout time.Duration

	_ struct{}
}

// Spec returns the process that runs e in a new child, with the options that it is
// started with. Its Start returns after the child's set-up. Down comes after the child
// has been reaped.
func (e *Entry[A]) Spec(arg A, c Config) proc.Spec {
	return specFunc(func(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
		if e == nil || !validName(e.name) {
			return proc.PID{}, errs.Invalidf("xproc: an Entry needs a name of 1 to %d bytes", maxName)
		}
		f := &forwarder{name: e.name, encoding: e.encoding, Config: c}
		f.startRoot = func(ctx context.Context, boot proc.PID) error {
			_, err := startMethod[A]().Call(ctx, boot, start[A]{arg, f.p.Self()})
			return err
		}
		return f.start(ctx, opts)
	})
}

type specFunc func(context.Context, ...proc.Option) (proc.PID, error)

func (f specFunc) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	return f(ctx, opts...)
}

func validName(name string) bool { return name != "" && len(name) <= maxName }
