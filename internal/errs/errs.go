// Package errs holds the sentinel errors below every package that returns
// them. Package xtc exports and documents them.
package errs

import (
	"context"
	"errors"
	"fmt"
)

// One condition, one error.
//
//nolint:revive,staticcheck // the package's name is the prefix
var (
	Full            = errors.New("xtc: full")
	NoProc          = errors.New("xtc: no such process")
	Timeout   error = timeout{}
	Closed          = errors.New("xtc: closed")
	NameTaken       = errors.New("xtc: name taken")
	TooLarge        = errors.New("xtc: too large")
	Limit           = errors.New("xtc: resource limit reached")
	Shutdown        = errors.New("xtc: shutdown")
	Killed          = errors.New("xtc: killed")
	NodeDown        = errors.New("xtc: node down")
	Invalid         = errors.New("xtc: invalid argument")

	Done           = errors.New("proc: done")
	WrongGoroutine = errors.New("proc: receive from outside the process")

	Deadlock  = errors.New("svr: call cycle")
	Unhandled = errors.New("svr: method not handled")

	RestartLimit = errors.New("sup: restart limit reached")
	Stuck        = errors.New("sup: a killed child has not exited")
)

// Invalidf returns an error that matches Invalid and says why.
func Invalidf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", Invalid, fmt.Errorf(format, args...))
}

type timeout struct{}

func (timeout) Error() string        { return "xtc: timeout" }
func (timeout) Timeout() bool        { return true }
func (timeout) Is(target error) bool { return target == context.DeadlineExceeded }
