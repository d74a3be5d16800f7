package sim

import (
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/simdisk"
	"github.com/goxtc/goxtc/internal/simnet"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An Option configures a simulation. One that makes no sense fails it with
// [xtc.ErrInvalid].
type Option func(*config)

type config struct {
	first    uint64
	seeds    int
	fixed    bool
	maxSteps int
	leaks    bool
	loop     []xtc.Option

	killRate  float64
	victim    func(proc.PID, string) bool
	delayRate float64
	maxDelay  time.Duration
	netFaults simnet.Faults

	diskFaults simdisk.Faults

	err error
}

// require notes that an option's argument is not what it must be.
func (c *config) require(ok bool, must string) {
	if !ok && c.err == nil {
		c.err = fmt.Errorf("%w: sim.%s", xtc.ErrInvalid, must)
	}
}

func isRate(x float64) bool { return x >= 0 && x <= 1 }

func (c *config) rate(option string, x float64) float64 {
	c.require(isRate(x), option+" needs a rate from 0 to 1")
	return x
}

// WithSeed runs one seed.
func WithSeed(seed uint64) Option {
	return func(c *config) { c.first, c.seeds, c.fixed = seed, 1, true }
}

// WithSeeds runs the seeds from 1 to n. The default is 100.
func WithSeeds(n int) Option {
	return func(c *config) {
		c.require(n > 0, "WithSeeds needs a positive count")
		c.first, c.seeds, c.fixed = 1, n, false
	}
}

// WithMaxSteps fails a run, with [xtc.ErrLimit], that picks a process more than n
// times. That is how a run ends whose root is stuck while timers keep others busy.
// The default is a million.
func WithMaxSteps(n int) Option {
	return func(c *config) {
		c.require(n > 0, "WithMaxSteps needs a positive count")
		c.maxSteps = n
	}
}

// WithLeakCheck fails a run, with [ErrLeak], if a Buf that one of its processes made
// is unreleased after the shutdown. The error says where each was made.
func WithLeakCheck() Option { return func(c *config) { c.leaks = true } }

// WithLoopOptions configures each run's loop. Its log goes to the run's events, unless
// these give it a logger.
func WithLoopOptions(opts ...xtc.Option) Option {
	return func(c *config) { c.loop = append(c.loop, opts...) }
}

// WithKills kills a process at each step with probability rate. It is one for which
// victim, given its PID and its name if any, reports true; if victim is nil, any but
// root. The function runs between steps and must not wait.
func WithKills(rate float64, victim func(pid proc.PID, name string) bool) Option {
	return func(c *config) { c.killRate, c.victim = c.rate("WithKills", rate), victim }
}

// WithDelays holds a process up before each call of the library with probability
// rate, for a virtual time of up to longest. Others run meanwhile even if that is
// zero, which finds the races between two calls of one turn. A process must then hold
// no mutex across any call of the library.
func WithDelays(rate float64, longest time.Duration) Option {
	return func(c *config) {
		c.require(isRate(rate) && longest >= 0, "WithDelays needs a rate from 0 to 1 and no negative time")
		c.delayRate, c.maxDelay = rate, longest
	}
}
