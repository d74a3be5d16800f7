package durable

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

// panelRows is how many of each list the live view shows for a kind.
const panelRows = 10

// tables is the System's panel in the live view. It shows no state and no request.
func (s *System) tables(ctx context.Context) ([]xtc.Table, error) {
	backlogs := xtc.Table{Title: "Backlogs", Columns: []string{"server", "messages", "oldest"}}
	timers := xtc.Table{Title: "Next timers", Columns: []string{"server", "timer", "method", "due in"}}
	parked := xtc.Table{Title: "Parked", Columns: []string{"server", "timer", "method", "attempts", "failure"}}
	short := func(d time.Duration) string { return d.Round(time.Millisecond).String() }
	sums := s.Stats().Kinds
	for _, kind := range s.names {
		waiting, err1 := s.Backlogs(ctx, kind, "", panelRows)
		next, err2 := s.Timers(ctx, kind, nil, panelRows)
		failed, err3 := s.Parked(ctx, kind, nil, panelRows)
		if err := errors.Join(err1, err2, err3); err != nil {
			return nil, err
		}
		if sum := sums[kind]; sum.Backlog > 0 {
			backlogs.Rows = append(backlogs.Rows, []string{"all of " + string(kind), strconv.Itoa(sum.Backlog), short(time.Since(sum.Oldest))})
		}
		for _, b := range waiting {
			backlogs.Rows = append(backlogs.Rows, []string{kind.ID(b.Key).String(), strconv.Itoa(b.Messages), short(time.Since(b.Oldest))})
		}
		for _, t := range next {
			timers.Rows = append(timers.Rows, []string{t.To.String(), t.Timer, t.Method, short(time.Until(t.Due))})
		}
		for _, t := range failed {
			parked.Rows = append(parked.Rows, []string{t.To.String(), t.Timer, t.Method, strconv.Itoa(t.Attempts), t.Failure})
			parked.Warning = fmt.Sprintf("These wait for Retry or Discard. Up to %d of a kind are shown.", panelRows)
		}
	}
	return []xtc.Table{backlogs, timers, parked}, nil
}
