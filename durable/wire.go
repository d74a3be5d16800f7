package durable

import (
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var (
	// ErrRequestID means that a request ID has been used for another request to that server.
	ErrRequestID = errors.New("durable: the request ID was used for another request")

	// ErrState means that a server's stored state is damaged, is of a version that the Def cannot
	// read, or has a field that its type lacks. The state stays as it is.
	ErrState = errors.New("durable: the stored state cannot be used")

	// ErrOtherStore means that two nodes of a cluster have different stores.
	ErrOtherStore = errors.New("durable: the nodes have different stores")

	errFenced   = errors.New("durable: the server has been loaded elsewhere")
	errStopping = errors.New("durable: the server is stopping")
	errEarly    = errors.New("durable: an earlier call has not arrived")
	errStale    = errors.New("durable: the call is over")
)

// The methods that a server's process serves.
var (
	callMethod = svr.NewMethod[request, response]("$durable.call")
	wakeMethod = newWakeMethod() // true for timers, false for messages
)

// A wake that finds no server is no loss, since a scan finds the same work.
func newWakeMethod() *svr.Method[bool, struct{}] {
	m := svr.NewMethod[bool, struct{}]("$durable.wake").Idempotent()
	methodOf(m).Hint = true
	return m
}

func methodOf[Req, Resp any](m *svr.Method[Req, Resp]) *call.Method {
	return (*call.Opaque)(m).Method()
}

// A request is one attempt at a call, from a client to its server.
type request struct {
	Store        string
	Session, Seq uint64
	Floor        uint64 // the lowest Seq of the client's that is not over
	After        uint64 // the call that must have arrived first, or zero
	Attempt      uint64
	Doubt        bool  // an earlier attempt may still be on its way
	Until        int64 // in Unix seconds
	Method       string
	Body         []byte
}

// A response comes with the call's error, which crosses nodes as any other does.
type response struct {
	Outcome outcome
	Body    []byte
}

type outcome uint8

const (
	unanswered outcome = iota // the error is from the way there or back
	answered
	tryAgain
	storeFailed // try again, unless the System is stopping
	crashed     // try again, up to maxCrashes times

	// These are answered, with an error of this package's that nodes do not know.
	failedRequestID
	failedState
	failedOtherStore
)

var ownErrors = [...]error{failedRequestID: ErrRequestID, failedState: ErrState, failedOtherStore: ErrOtherStore}

// A storeError is a Store's.
type storeError struct{ err error }

func (e storeError) Error() string { return "durable: the store failed: " + e.err.Error() }
func (e storeError) Unwrap() error { return e.err }

// answerWith returns the response that goes with err, which may be nil, as a call's last word.
func answerWith(body []byte, err error) response {
	for o := failedRequestID; err != nil && int(o) < len(ownErrors); o++ {
		if errors.Is(err, ownErrors[o]) {
			return response{o, body}
		}
	}
	return response{answered, body}
}

// refuse answers a call whose turn has not run or has not been committed.
func refuse(reply call.Reply[response], err error) {
	resp := response{Outcome: tryAgain}
	if _, ok := errors.AsType[storeError](err); ok {
		resp.Outcome = storeFailed
	}
	if errors.Is(err, ErrState) || resp.Outcome == storeFailed && errors.Is(err, xtc.ErrClosed) {
		resp = answerWith(nil, err)
	}
	_ = reply.Send(&resp, err) // the caller may have left
}

// A crossedError is one of this package's that has come from another node as text.
type crossedError struct {
	error
	is error
}

func (e crossedError) Unwrap() []error { return []error{e.error, e.is} }

// result reports whether a call that came back with o and err is over, and the error for its caller.
func (o outcome) result(err error) (final bool, _ error) {
	switch {
	case o == unanswered:
		for _, lasting := range []error{xtc.ErrInvalid, xtc.ErrTooLarge, xtc.ErrClosed, svr.ErrUnhandled, svr.ErrDeadlock} {
			final = final || errors.Is(err, lasting)
		}
		_, exited := errors.AsType[*proc.ExitError](err) // either may give any cause
		return final && !exited && !errors.Is(err, xtc.ErrNodeDown), err
	case o == tryAgain || o == storeFailed || o == crashed:
		return false, err
	case o == answered:
	case int(o) >= len(ownErrors) || err == nil:
		err = errors.Join(fmt.Errorf("durable: a node gave the unknown outcome %d", o), err)
	case !errors.Is(err, ownErrors[o]):
		err = crossedError{err, ownErrors[o]}
	}
	return true, err
}
