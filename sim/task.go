package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/gid"
)

// A task is a goroutine that calls the library.
type task struct {
	id       int64 // forked tasks count from 1; the program's own goroutines follow
	proc     *core.Proc
	name     string // its process's, which that gives up at exit
	turn     chan struct{}
	ready    bool
	priority uint64
	waitsFor string
	waitsOn  *core.Proc
	exempt   bool // the scheduler, which nothing holds up
	mute     bool // it makes no events
}

func (t *task) String() string {
	switch {
	case t.name != "":
		return fmt.Sprintf("%q %v", t.name, t.proc.PID())
	case t.proc != nil:
		return t.proc.Label()
	}
	return plainGoroutine
}

func byID(a, b *task) int { return cmp.Compare(a.id, b.id) }

// self returns the calling goroutine's task. The lock is held.
func (w *world) self() *task {
	id := gid.ID()
	t := w.tasks[id]
	if t == nil {
		t = &task{id: 1<<62 + id, turn: make(chan struct{}, 1)}
		w.tasks[id] = t
	}
	return t
}

func (w *world) exempt() {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.self()
	t.exempt, t.mute = true, true
}

func (w *world) mute() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.self().mute = true
}

// owns reports whether the calling goroutine is one of w's.
func (w *world) owns() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tasks[gid.ID()] != nil
}

// processes returns the tasks of the living processes, oldest first. The lock is held.
func (w *world) processes() []*task {
	all := slices.SortedFunc(maps.Values(w.tasks), byID)
	return slices.DeleteFunc(all, func(t *task) bool { return t.proc == nil })
}

// await holds t up until the scheduler picks it. The lock is held, except meanwhile.
func (w *world) await(t *task) {
	if t.exempt {
		return
	}
	w.makeReady(t)
	w.sleep(t)
}

func (w *world) makeReady(t *task) {
	i, _ := slices.BinarySearchFunc(w.ready, t, byID)
	w.ready, t.ready = slices.Insert(w.ready, i, t), true
}

func (w *world) sleep(t *task) {
	w.mu.Unlock()
	select {
	case w.arrival <- struct{}{}:
	default:
	}
	<-t.turn
	w.mu.Lock()
}

// SimGo is core.Simulator's.
func (w *world) SimGo(p *core.Proc, f func()) func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forks++
	id := int64(w.forks)
	return func() {
		t := &task{id: id, proc: p, turn: make(chan struct{}, 1)}
		if p != nil {
			t.name = p.Name()
		}
		w.mu.Lock()
		w.tasks[gid.ID()] = t
		w.await(t)
		w.mu.Unlock()
		defer func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.tasks, gid.ID())
		}()
		f()
	}
}

// SimEnter is core.Simulator's.
func (w *world) SimEnter(op string, target *core.Proc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.self()
	if t != w.running {
		w.await(t)
	}
	if t.mute {
		return
	}
	if w.delayRate > 0 && !w.calm.Load() {
		if r := w.stream("delays"); r.Float64() < w.delayRate {
			d := time.Duration(r.Uint64N(uint64(w.maxDelay) + 1))
			w.record(t, fmt.Sprint("delayed by ", d), nil)
			if end := time.Now().Add(d); end.After(w.delayedUntil) {
				w.delayedUntil = end
			}
			w.mu.Unlock()
			time.Sleep(d)
			w.mu.Lock()
			w.await(t)
		}
	}
	if op != "" {
		w.record(t, op, target)
	}
}

// NextMail is core.Simulator's.
func (w *world) NextMail() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.await(w.self())
}

// Park is core.Simulator's.
func (w *world) Park(what string, on *core.Proc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.self()
	t.waitsFor, t.waitsOn = what, on
}

// Unpark is core.Simulator's.
func (w *world) Unpark() {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := w.self()
	t.waitsFor, t.waitsOn = "", nil
	w.await(t)
}
