package aio

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/errs"
)

// A Backend is a way to carry out a file's operations.
type Backend uint8

const (
	// Auto is Sim in a simulation, and else Ring if that can be had, and else Pool.
	Auto Backend = iota

	// Ring is Linux's io_uring, restricted to the operations of this package.
	Ring

	// Pool is blocking calls on at most 64 goroutines for each loop.
	Pool

	// Sim is the disk of package sim.
	Sim
)

func (b Backend) String() string { return nameOf(int(b), "Backend", "auto", "io_uring", "pool", "sim") }

func nameOf(i int, kind string, names ...string) string {
	if i < len(names) {
		return names[i]
	}
	return fmt.Sprintf("%s(%d)", kind, i)
}

const (
	defaultDepth  = 256
	maxDepth      = 1 << 16
	maxRegistered = 1 << 30 // the kernel's limit for one buffer
)

// An Option configures [Open]. One that makes no sense fails it with [xtc.ErrInvalid].
type Option func(*config)

type config struct {
	backend     Backend
	direct      bool
	lock        bool
	depth       int
	count, size int // of the registered buffers
	err         error
}

// WithBackend forces a back end. Open fails with [errors.ErrUnsupported] if it cannot
// be had. A simulation has only Sim, and ignores this option.
func WithBackend(b Backend) Option {
	return func(c *config) {
		if c.backend = b; b > Sim {
			c.err = errs.Invalidf("unknown %v", b)
		}
	}
}

// WithDirect bypasses the page cache. Every transfer must then meet [File.Alignment].
// It does not make a write durable. It needs Linux or a simulation, and a file system
// that allows it; Open otherwise fails with [errors.ErrUnsupported].
func WithDirect() Option { return func(c *config) { c.direct = true } }

// WithDepth limits the file's started operations whose [Completion] has not yet been
// received to n, from 1 to 65,536. The default is 256.
func WithDepth(n int) Option {
	return func(c *config) {
		if c.depth = n; n < 1 || n > maxDepth {
			c.err = errs.Invalidf("WithDepth needs 1 to %d, not %d", maxDepth, n)
		}
	}
}

// WithRegisteredBuffers gives the file a ring of its own with count buffers of size
// bytes, 1 GiB in all at most, that the kernel pins once rather than for each transfer.
// [File.Alloc] hands them out, and releasing one returns it. They count as locked
// memory. If that is refused, or the back end is not Ring, the file works without them:
// see [File.Registered].
func WithRegisteredBuffers(count, size int) Option {
	return func(c *config) {
		if c.count, c.size = count, size; count < 1 || size < 1 || size > maxRegistered/count {
			c.err = errs.Invalidf("WithRegisteredBuffers needs 1 byte to 1 GiB, not %d times %d", count, size)
		}
	}
}
