package exits

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/goxtc/goxtc/internal/errs"
)

func TestOnlyAProcessesOwnErrorsControlIt(t *testing.T) {
	failure := errors.New("failure")
	for _, c := range []struct {
		err  error
		want Class
	}{
		{errs.Done, Normal},
		{&Stop{}, Normal},
		{&Stop{errs.Done}, Normal},
		{errs.Shutdown, Shutdown},
		{&Stop{errs.Shutdown}, Shutdown},
		{&Stop{failure}, Error},
		{errors.Join(failure, errs.Done), Normal},
		{failure, Error},
	} {
		if got := ClassOf(Reason(fmt.Errorf("wrapped: %w", c.err))); got != c.want {
			t.Errorf("%v is %v, want %v", c.err, got, c.want)
		}
		for _, foreign := range []error{Foreign(c.err), Interrupted(c.err, context.Canceled)} {
			if got := ClassOf(Reason(fmt.Errorf("wrapped: %w", foreign))); got != Error || !errors.Is(foreign, c.err) {
				t.Errorf("%v of another process is %v", c.err, got)
			}
		}
	}
}
