package flight

import (
	"fmt"
	"strconv"
	"time"
)

// A Kind is a sort of Event.
type Kind uint8

// The kinds. Each comment says what the Event's Peer, What and N are.
const (
	Send    Kind = iota // the receiver, the value's type, the bytes
	Receive             // the sender, the value's type, the bytes
	Refusal             // the receiver that had no room or had gone, which of those
	Cast                // the server, the method
	Call                // the server, the method
	Serve               // the caller, the method
	Return              // the server, the method, the nanoseconds that the call took
	Timer               // none, the type of the tick's value
	Start               // the starter
	Exit                // none, the name that the process had
	Restart             // none, the child's ID, the number of the restart
	Mark                // a process or none, any text
)

func (k Kind) String() string {
	return [...]string{"send", "receive", "refused", "cast", "call", "serve", "return", "timer", "start", "exit", "restart", "mark"}[k]
}

// Text is a string as the What of an Event.
type Text string

func (t Text) String() string { return string(t) }

// An Event is something that a process of type P did. It holds no payload.
type Event[P any] struct {
	At   time.Duration // on the Ring's clock
	Proc *P            // nil for a goroutine that is no process
	Peer *P
	What fmt.Stringer // may be nil; it is turned into text only if somebody reads it
	N    int64

	// A Send, Cast or Call has the same Tag as its Receive or Serve on this node, and no other
	// of that sender in the Ring has. A call also has one ID on every node.
	ID  uint64
	Tag uint16

	Kind    Kind
	Outcome uint8 // a meter.Outcome for a Return, and an exits.Class for an Exit
}

// Subject returns What as text.
func (e *Event[P]) Subject() string {
	if e.What == nil {
		return ""
	}
	return e.What.String()
}

// Action describes e without its processes. The result is how a call or a process ended.
func (e *Event[P]) Action(result string) string {
	switch kind, what := e.Kind.String(), e.Subject(); e.Kind {
	case Send, Receive:
		switch {
		case what == "":
			return fmt.Sprintf("%s %d bytes", kind, e.N)
		case e.N > 0:
			return fmt.Sprintf("%s %s and %d bytes", kind, what, e.N)
		}
		return kind + " " + what
	case Refusal:
		return "refused (" + what + ")"
	case Cast, Call, Serve:
		return kind + " " + strconv.Quote(what)
	case Return:
		return fmt.Sprintf("return of %q (%s, %v)", what, result, Round(time.Duration(e.N)))
	case Timer:
		return "timer " + what
	case Restart:
		return fmt.Sprintf("restart %d of %q", e.N, what)
	case Exit:
		if result != "" {
			return "exit: " + result
		}
	case Mark:
		return what
	case Start:
		return "started"
	}
	return e.Kind.String()
}

// Round leaves d, which is not negative, four digits.
func Round(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 10_000 {
		unit *= 10
	}
	return d.Round(unit)
}

// Relation returns what joins e's Action to its Peer in a sentence.
func (e *Event[P]) Relation() string {
	switch e.Kind {
	case Send, Cast, Call:
		return " to "
	case Receive, Serve, Return:
		return " from "
	case Refusal, Start:
		return " by "
	}
	return " "
}
