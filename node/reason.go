package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
)

// An error crosses as its text and a list of what errors.Is and errors.As find in it:
// sentinels, a panic, and another process's exit with that one's own reason.

const (
	maxText        = 32 << 10 // longer texts and stacks are cut
	maxReasonDepth = 4        // of exits within exits
	maxSentinels   = 64       // found in one error
	maxReason      = maxReasonDepth * (3*maxText + maxSentinels*(maxLabel+8) + 128)
)

// What may follow an error's text.
const (
	partSentinel = iota + 1
	partPanic
	partExit
	partForeign // the sentinels are another process's, and must not control the one that gets them
)

type sentinel struct {
	text string
	err  error
}

func (e *encoding) addSentinels(own []error) error {
	builtin := []error{
		errs.Full, errs.NoProc, errs.Timeout, errs.Closed, errs.NameTaken, errs.TooLarge, errs.Limit, errs.Shutdown,
		errs.Killed, errs.NodeDown, errs.Invalid, errs.Done, errs.WrongGoroutine, errs.Deadlock, errs.Unhandled,
		errs.RestartLimit, errs.Stuck, ErrRefused, ErrCannotCross,
		context.Canceled, context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF,
	}
	for i, err := range slices.Concat(own, builtin) {
		if err == nil || len(err.Error()) > maxLabel {
			return invalid("Errors[%d] is nil, or has over %d bytes", i, maxLabel)
		}
		if known := e.sentinel(err.Error()); known == nil {
			e.sentinels = append(e.sentinels, sentinel{err.Error(), err})
		} else if !errors.Is(known, err) {
			return invalid("two Errors have the text %q", err)
		}
	}
	return nil
}

func (e *encoding) sentinel(text string) error {
	for _, s := range e.sentinels {
		if s.text == text {
			return s.err
		}
	}
	return nil
}

func clip(s string) string {
	if len(s) > maxText {
		return strings.ToValidUTF8(s[:maxText-3], "") + "..."
	}
	return s
}

// encodeReason returns nothing for a nil error.
func (n *Node) encodeReason(err error) []byte { return n.appendReason(nil, err, maxReasonDepth) }

func (n *Node) appendReason(b []byte, err error, depth int) []byte {
	if err == nil {
		return b
	}
	b = appendBytes(b, clip(fmt.Sprint(err))) // which survives an Error method that panics
	found := 0
	for _, s := range n.enc.sentinels {
		if found < maxSentinels && errors.Is(err, s.err) {
			b, found = appendBytes(append(b, partSentinel), s.text), found+1
		}
	}
	if !exits.Controls(err) && (errors.Is(err, errs.Shutdown) || errors.Is(err, errs.Done)) {
		b = append(b, partForeign)
	}
	if p, ok := errors.AsType[*proc.PanicError](err); ok && p != nil {
		b = appendBytes(appendBytes(append(b, partPanic), clip(fmt.Sprint(p.Value))), clip(string(p.Stack)))
	}
	if x, ok := errors.AsType[*proc.ExitError](err); ok && x != nil && depth > 1 {
		b = ends{}.appendRef(append(b, partExit), n.export(procOf(x.PID)))
		b = append(b, flag(err == error(x)))
		b = n.appendReason(b, x.Reason, depth-1) // to the end
	}
	return b
}

func flag(on bool) byte {
	if on {
		return 1
	}
	return 0
}

// A crossed is an error from another node.
type crossed struct {
	text  string
	parts []error
}

func (e *crossed) Error() string   { return e.text }
func (e *crossed) Unwrap() []error { return e.parts }

// decodeReason returns the error in data, and then what is wrong with data.
func (l *link) decodeReason(data []byte) (reason, err error) {
	p := parser{rest: data}
	reason = l.parseReason(&p, maxReasonDepth)
	return reason, p.err
}

// parseReason gives a sentinel, a panic or an exit as itself, if it was that and no more.
func (l *link) parseReason(p *parser, depth int) (reason error) {
	if len(p.rest) == 0 {
		return nil
	}
	e := &crossed{text: string(p.bytes(maxText))}
	var itself error
	foreign := false
	defer func() {
		if foreign {
			reason = exits.Foreign(reason)
		}
	}()
	for len(p.rest) > 0 {
		var part error
		switch tag := p.byte(); {
		case len(e.parts) > maxSentinels+2:
			p.fail("an error with too many parts")
		case tag == partSentinel:
			part = l.node.enc.sentinel(string(p.bytes(maxLabel)))
		case tag == partForeign && !foreign:
			foreign = true
		case tag == partPanic:
			part = &proc.PanicError{Value: string(p.bytes(maxText)), Stack: slices.Clone(p.bytes(maxText))}
		case tag == partExit && depth > 1:
			x := &proc.ExitError{PID: l.node.Import(p.ref(ends{}))}
			if p.byte() != 0 { // its text names the PID as the peer prints it
				itself = x
			}
			x.Reason, part = l.parseReason(p, depth-1), x
		default:
			p.fail("an error with a part of kind %d, or too deep", tag)
		}
		if part != nil {
			e.parts = append(e.parts, part)
		}
	}
	if itself != nil {
		return itself
	}
	for _, part := range e.parts {
		more := func(other error) bool { return !errors.Is(part, other) }
		if part.Error() == e.text && !slices.ContainsFunc(e.parts, more) {
			return part
		}
	}
	return e
}
