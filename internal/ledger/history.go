package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/durable"
)

// An Event is an Op that has been answered. Its times are on the History's own clock.
type Event struct {
	Key          string
	Changes      bool
	Ops          int // the answer
	Call, Return int64
}

// A History is what the callers have seen. The zero History is empty.
type History struct {
	mu     sync.Mutex
	clock  int64
	events []Event
	casts  map[string]int
}

// Do records what send answers to op. Send must go on until it has an answer.
func (h *History) Do(key string, op Op, send func() (int, error)) error {
	h.mu.Lock()
	h.clock++
	e := Event{Key: key, Changes: op.Changes(), Call: h.clock}
	h.mu.Unlock()
	ops, err := send()
	switch {
	case op.Verb == Botch && errors.Is(err, ErrBotched):
		return nil
	case err != nil || op.Verb == Botch:
		return errors.Join(fmt.Errorf("%+v at %s was answered with %d", op, key, ops), err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock++
	e.Ops, e.Return = ops, h.clock
	h.events = append(h.events, e)
	return nil
}

// Cast records a Tick that has been accepted.
func (h *History) Cast(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	count(&h.casts, key)
}

// Events returns the history so far, in the order of the answers.
func (h *History) Events() []Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.events)
}

// Check judges the history by the accounts as they are at its end, when no task is left.
func (h *History) Check(accounts map[string]Account) error {
	byKey := map[string][]Event{}
	for _, e := range h.Events() {
		byKey[e.Key] = append(byKey[e.Key], e)
	}
	errs := []error{checkBooks(accounts)}
	for key, a := range accounts {
		errs = append(errs, checkOps(key, byKey[key], a.Ops))
		if a.Casts != h.casts[key] {
			errs = append(errs, fmt.Errorf("%s accepted %d casts and handled %d", key, h.casts[key], a.Casts))
		}
	}
	return errors.Join(errs...)
}

// checkBooks wants each credit and timer to have had one effect, in turn and in time.
func checkBooks(accounts map[string]Account) error {
	var errs []error
	total := 0
	for key, a := range accounts {
		if total += a.Balance; a.Disorder+a.Early > 0 || a.Set != a.Fired {
			errs = append(errs, fmt.Errorf("%s is %+v", key, a))
		}
		for other, b := range accounts {
			if a.Sent[other] != b.Got[key] {
				errs = append(errs, fmt.Errorf("%s sent %d credits to %s, which got %d", key, a.Sent[other], other, b.Got[key]))
			}
		}
	}
	if total != 0 {
		errs = append(errs, fmt.Errorf("the books are off by %d", total))
	}
	return errors.Join(errs...)
}

// checkOps wants each change to have had one effect, and no answer to be older than one before it.
func checkOps(key string, events []Event, final int) error {
	changes := map[int]bool{}
	highest := make([]int, len(events)+1) // of the answers before each
	for i, e := range events {
		highest[i+1] = max(highest[i], e.Ops)
		before, _ := slices.BinarySearchFunc(events, e.Call, func(e Event, t int64) int { return int(e.Return - t) })
		if e.Ops < highest[before] || e.Ops > final || e.Changes && (e.Ops == highest[before] || changes[e.Ops]) {
			return fmt.Errorf("%+v came after an answer of %d, or was given twice; it ends at %d", e, highest[before], final)
		}
		if e.Changes {
			changes[e.Ops] = true
		}
	}
	if len(changes) != final {
		return fmt.Errorf("%s acknowledged %d changes and has %d", key, len(changes), final)
	}
	return nil
}

// Settle waits, calling no server, until s's store has no message or timer left.
func Settle(ctx context.Context, s *durable.System, sleep func(time.Duration) error) error {
	for {
		backlogs, err1 := s.Backlogs(ctx, Kind, "", 1)
		timers, err2 := s.Timers(ctx, Kind, nil, 1)
		if err := errors.Join(err1, err2); err != nil || len(backlogs)+len(timers) == 0 {
			return err
		}
		if err := errors.Join(sleep(100*time.Millisecond), ctx.Err()); err != nil {
			return fmt.Errorf("tasks are left, such as %v and %v: %w", backlogs, timers, err)
		}
	}
}

// Accounts asks s for each of the keys' accounts.
func Accounts(ctx context.Context, s *durable.System, keys []string) (all map[string]Account, err error) {
	all = map[string]Account{}
	for i := 0; i < len(keys) && err == nil; i++ {
		all[keys[i]], err = Show.Call(ctx, s.Addr(Kind.ID(keys[i])), struct{}{})
	}
	return all, err
}
