// Package exits decides what an error means for the process that returns it.
//
// A few errors control a process: ErrDone and a [Stop] end it normally, and ErrShutdown
// marks an orderly stop. They count only if they are the process's own. One that reaches
// it from another process, as a call's error does, lies behind a [Boundary]. errors.Is
// sees through that, and this package does not.
package exits

import (
	"context"
	"errors"
	"slices"

	"github.com/goxtc/goxtc/internal/errs"
)

// A Boundary, embedded in an error, says that what the error wraps is another process's.
type Boundary struct{}

func (Boundary) boundary() {}

// own reports whether match accepts err, or an error that it wraps short of a Boundary.
func own(err error, match func(error) bool) bool {
	if err == nil {
		return false
	}
	if match(err) {
		return true
	}
	switch err := err.(type) { //nolint:errorlint // this is the walk itself
	case interface{ boundary() }:
	case interface{ Unwrap() error }:
		return own(err.Unwrap(), match)
	case interface{ Unwrap() []error }:
		return slices.ContainsFunc(err.Unwrap(), func(e error) bool { return own(e, match) })
	}
	return false
}

// Is is errors.Is that stops at a Boundary.
func Is(err, target error) bool {
	return own(err, func(e error) bool {
		is, ok := e.(interface{ Is(error) bool }) //nolint:errorlint // one step of the walk
		return e == target || ok && is.Is(target)
	})
}

func as[E error](err error) (found E, ok bool) {
	own(err, func(e error) bool {
		found, ok = e.(E) //nolint:errorlint // one step of the walk
		return ok
	})
	return found, ok
}

// A Stop is what a server's handler returns in order to end the server.
type Stop struct{ Reason error }

func (e *Stop) Error() string {
	if e.Reason == nil {
		return "svr: stop"
	}
	return "svr: stop: " + e.Reason.Error()
}

// IsStop reports whether err is the process's own Stop.
func IsStop(err error) bool {
	_, ok := as[*Stop](err)
	return ok
}

// Reason returns the exit reason of a process whose code returned err.
func Reason(err error) error {
	if stop, ok := as[*Stop](err); ok {
		return Reason(stop.Reason)
	}
	if Is(err, errs.Done) {
		return nil
	}
	return err
}

// A Class is a sort of exit reason.
type Class uint8

// The classes. Panic is for a process to say of itself: a reason that it got from a
// linked one may be that one's panic.
const (
	Normal Class = iota
	Shutdown
	Killed
	Error
	Panic
	Classes
)

func (c Class) String() string {
	return [...]string{"normal", "shutdown", "killed", "error", "panic"}[c]
}

// Orderly reports whether such an exit is no failure: it is not logged, and a transient
// child is not restarted after it.
func (c Class) Orderly() bool { return c <= Shutdown }

// ClassOf returns the class of an exit reason, or of the reason for a stop.
func ClassOf(reason error) Class {
	switch {
	case reason == nil:
		return Normal
	case Is(reason, errs.Shutdown):
		return Shutdown
	case Is(reason, errs.Killed):
		return Killed
	}
	return Error
}

// Controls reports whether err would end a process that returned it in an orderly way.
func Controls(err error) bool { return err != nil && (IsStop(err) || ClassOf(Reason(err)).Orderly()) }

// foreign is the Boundary for an error that has none of its own.
type foreign struct {
	Boundary
	err error
}

func (e *foreign) Error() string { return e.err.Error() }
func (e *foreign) Unwrap() error { return e.err }

// Foreign returns err, which is another process's, in a form that cannot control the
// process that gets it. Most errors are returned as they are. One that was foreign to that
// process too is wrapped again, so that Original leaves it foreign.
func Foreign(err error) error {
	if _, twice := as[*foreign](err); twice || Controls(err) {
		return &foreign{err: err}
	}
	return err
}

// Original undoes Foreign, for a starter that acts on how its child's start ended.
func Original(err error) error {
	if f, ok := as[*foreign](err); ok {
		return f.err
	}
	return err
}

// Interrupted returns the error of a wait whose context has ended with cause and err. It
// matches both. The cause may be a caller's, so it lies behind a Boundary.
//
//nolint:errorlint // identity is meant: a cause that only wraps err says more than err does
func Interrupted(cause, err error) error {
	timedOut := err == context.DeadlineExceeded
	if timedOut {
		err = errs.Timeout
	}
	if cause == nil || cause == context.Canceled || timedOut && cause == context.DeadlineExceeded {
		return err
	}
	return &interruption{cause: cause, err: err}
}

type interruption struct {
	Boundary
	cause, err error
}

func (e *interruption) Error() string   { return e.cause.Error() }
func (e *interruption) Unwrap() []error { return []error{e.cause, e.err} }

// Echoes reports whether err says no more than that its process was stopped with cause.
func Echoes(err, cause error) bool {
	if cause == nil {
		return false
	}
	return errors.Is(err, context.Canceled) || ClassOf(cause) == Shutdown && errors.Is(err, errs.Shutdown) && !Is(err, errs.Shutdown)
}
