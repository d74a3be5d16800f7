package proc

import (
	"fmt"

	"github.com/goxtc/goxtc/xtc"
)

// A PanicError is the exit reason of a process that panicked or called
// [runtime.Goexit].
type PanicError struct {
	_     struct{}
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// ExitError says that another process has ended. It matches [xtc.ErrNoProc] and
// does not unwrap to Reason, so that the other's fate is not taken for one's own.
type ExitError struct {
	_      struct{}
	PID    PID
	Reason error
}

func (e *ExitError) Error() string {
	if e.Reason == nil {
		return fmt.Sprintf("%v: %v", xtc.ErrNoProc, e.PID)
	}
	return fmt.Sprintf("%v: %v exited: %v", xtc.ErrNoProc, e.PID, e.Reason)
}

// Is reports whether target is [xtc.ErrNoProc].
func (e *ExitError) Is(target error) bool { return target == xtc.ErrNoProc }
