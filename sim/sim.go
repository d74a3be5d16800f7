package sim

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Test runs root once for each seed, and fails t at the first that goes wrong, with
// the seed, the command that replays it and the last events. See [Check].
func Test(t *testing.T, root proc.Func, opts ...Option) {
	t.Helper()
	if err := Check(t, root, opts...); err != nil {
		t.Fatal(err)
	}
}

// Check is Test that returns the [*Failure], or nil if every seed passes.
//
// A run starts root on a new loop, and shuts that down when root exits. It fails if
// root's exit reason is not nil, if t fails meanwhile, on a deadlock, on reaching the
// step limit, and if processes outlive the 30 virtual seconds of the shutdown or
// goroutines outlive the run. The crash of another process is only an event.
//
// The seeds are 1 to 100 unless an option says otherwise. The environment variable
// XTC_SIM_SEED overrides that with one seed, and XTC_SIM_SEEDS with a count; neither
// affects [WithSeed].
func Check(t *testing.T, root proc.Func, opts ...Option) error {
	t.Helper()
	c := config{first: 1, seeds: 100, maxSteps: 1_000_000}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if c.readEnv(); c.err != nil {
		return c.err
	}
	for i := range uint64(c.seeds) {
		if f := runSeed(t, root, &c, c.first+i); f != nil {
			return f
		}
	}
	return nil
}

func (c *config) readEnv() {
	if c.fixed {
		return
	}
	for _, name := range []string{"XTC_SIM_SEEDS", "XTC_SIM_SEED"} {
		text := os.Getenv(name)
		switch n, err := strconv.ParseUint(text, 10, 64); {
		case text == "":
		case err == nil && name == "XTC_SIM_SEED":
			c.first, c.seeds = n, 1
		case err == nil && n > 0 && n < 1<<31:
			c.seeds = int(n)
		default:
			c.err = fmt.Errorf("%w: %s=%q is not a usable number", xtc.ErrInvalid, name, text)
		}
	}
}

func runSeed(t *testing.T, root proc.Func, c *config, seed uint64) (failure *Failure) {
	w := &world{config: c, seed: seed, t: t, failedBefore: t.Failed()}
	defer w.watch()()
	defer func() {
		// The bubble panics if goroutines are still blocked at its end.
		if v := recover(); v != nil {
			if !strings.Contains(fmt.Sprint(v), "blocked goroutines remain") {
				panic(v)
			}
			w.fail(fmt.Errorf("%w: goroutines are still blocked after the shutdown", ErrLeak))
		}
		failure = w.failure
	}()
	synctest.Test(t, func(*testing.T) { w.run(root) })
	return nil
}

// stallAfter is the real time without a step after which a run is reported as stuck.
const stallAfter = 20 * time.Second

// watch says why a run may be stuck where the simulation cannot see. It only
// prints, because a debugger stalls a run too.
func (w *world) watch() (stop func()) {
	done := make(chan struct{})
	go func() {
		for last := int64(-1); ; {
			select {
			case <-done:
				return
			case <-time.After(stallAfter / 2):
			}
			if steps := w.steps.Load(); steps != last {
				last = steps
				continue
			}
			fmt.Fprintf(os.Stderr, "sim: seed %d is stuck: a goroutine spins, does real I/O, or wants a mutex that a "+
				"waiting process holds\nreplay: %s\n", w.seed, w.replay())
			return
		}
	}()
	return func() { close(done) }
}

func (w *world) replay() string {
	parts := strings.Split(w.t.Name(), "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	pattern := strings.ReplaceAll(strings.Join(parts, "/"), "'", `'\''`)
	return fmt.Sprintf("XTC_SIM_SEED=%d go test -run '%s'", w.seed, pattern)
}
