package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/goxtc/goxtc/internal/codec"
)

// These ask the store, so they see every node's servers and work on a System that has not
// been started. None loads a server.

// maxList bounds a page.
const maxList = 10_000

// ErrNotParked means that a task has been retried, discarded or replaced already.
var ErrNotParked = errors.New("durable: the task is not parked")

// Kinds returns those of the System's Defs.
func (s *System) Kinds() []Kind { return slices.Clone(s.names) }

func checkPage(kind Kind, limit int) error {
	if !validKind.MatchString(string(kind)) || limit < 1 || limit > maxList {
		return invalid("%q is no Kind, or the limit %d is not 1 to %d", kind, limit, maxList)
	}
	return nil
}

// Keys lists up to limit of the keys that have state, in order, beginning at from. The limit is 1
// to 10,000. The next page begins at the last key followed by "\x00".
func (s *System) Keys(ctx context.Context, kind Kind, from string, limit int) ([]string, error) {
	if err := checkPage(kind, limit); err != nil {
		return nil, err
	}
	return s.cfg.Store.Keys(ctx, kind, from, limit)
}

// State returns a server's committed state as JSON, for people to read, or null if it has
// none. It shows what is stored, whatever the version.
func (s *System) State(ctx context.Context, id ID) (json.RawMessage, error) {
	if err := checkPage(id.Kind, 1); err != nil {
		return nil, err
	}
	results, err := s.cfg.Store.Read(ctx, []Query{{ID: id, State: true}})
	switch {
	case err != nil:
		return nil, err
	case results[0].State == nil:
		return json.RawMessage("null"), nil
	}
	_, value, err := unsealState(results[0].State)
	if err == nil {
		value, err = codec.JSON(value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %v: %w", ErrState, id, err)
	}
	return value, nil
}

// Backlogs is [System.Keys] for the servers that messages wait for.
func (s *System) Backlogs(ctx context.Context, kind Kind, from string, limit int) ([]Backlog, error) {
	if err := checkPage(kind, limit); err != nil {
		return nil, err
	}
	return s.cfg.Store.Backlogs(ctx, kind, from, limit)
}

// Timers lists up to limit of a kind's timers, soonest first and without their requests. After is
// the last of the page before, or nil.
func (s *System) Timers(ctx context.Context, kind Kind, after *Task, limit int) ([]Task, error) {
	if err := checkPage(kind, limit); err != nil {
		return nil, err
	}
	return s.cfg.Store.Timers(ctx, kind, after, limit)
}

// Parked is [System.Timers] for the messages and timers that have failed too often, by key.
func (s *System) Parked(ctx context.Context, kind Kind, after *Task, limit int) ([]Task, error) {
	if err := checkPage(kind, limit); err != nil {
		return nil, err
	}
	return s.cfg.Store.Parked(ctx, kind, after, limit)
}

// Retry gives a task from [System.Parked] all its attempts again.
func (s *System) Retry(ctx context.Context, t Task) error { return s.unpark(ctx, t, false) }

// Discard removes a task from [System.Parked] for good.
func (s *System) Discard(ctx context.Context, t Task) error { return s.unpark(ctx, t, true) }

func (s *System) unpark(ctx context.Context, t Task, discard bool) error {
	if err := checkPage(t.To.Kind, 1); err != nil {
		return err
	}
	found, err := s.cfg.Store.Unpark(ctx, t, discard)
	if r := s.current(nil); r != nil && !discard {
		r.scanner.poke()
	}
	if err == nil && !found {
		return ErrNotParked
	}
	return err
}

// Request returns the task's request as JSON, for people to read.
func (t Task) Request() (json.RawMessage, error) {
	_, req, err := unsealTask(t.Data)
	if err != nil {
		return nil, fmt.Errorf("durable: %w", err)
	}
	return codec.JSON(req)
}
