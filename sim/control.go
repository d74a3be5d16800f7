package sim

import (
	"context"
	"math/rand/v2"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// worldOf returns the run that ctx's process is in, or nil.
func worldOf(ctx context.Context) *world {
	if p := core.From(ctx); p != nil {
		w, _ := p.Loop().World().(*world)
		return w
	}
	return nil
}

func mustWorld(ctx context.Context) *world {
	w := worldOf(ctx)
	if w == nil {
		panic("sim: the context does not come from a simulated process")
	}
	return w
}

// Rand returns a new generator that depends on the seed of the run that ctx's process
// is in. It panics outside a simulation.
func Rand(ctx context.Context) *rand.Rand {
	w := mustWorld(ctx)
	w.SimEnter("", nil)
	return rand.New(rand.NewPCG(w.draw("user"), w.draw("user")))
}

// Calm ends the random faults of the run that ctx's process is in, so that it can
// check that the system recovers. It panics outside a simulation.
func Calm(ctx context.Context) {
	w := mustWorld(ctx)
	w.SimEnter("calm", nil)
	w.endFaults()
}

// Settle returns when every other process waits and none is held up by a delay. It
// does not wait for timers, or for bytes that latency keeps in the network. Outside a
// simulation it is [synctest.Wait], which must not be called inside one.
func Settle(ctx context.Context) {
	w := worldOf(ctx)
	if w == nil {
		synctest.Wait()
		return
	}
	w.SimEnter("settle", nil)
	for again := true; again; {
		w.mu.Lock()
		t := w.self()
		w.settling = append(w.settling, t)
		w.sleep(t)
		again = len(w.ready) > 0 // a kill has just woken somebody
		until := w.delayedUntil
		w.mu.Unlock()
		if d := time.Until(until); d > 0 {
			time.Sleep(d)
			again = true
		}
	}
}
