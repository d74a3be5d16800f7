package meter

import "sync/atomic"

// An Outcome is how a call ended, as its caller sees it.
type Outcome uint8

// The outcomes.
const (
	OK       Outcome = iota
	Failed           // the handler returned an error, or there was none for the method
	Timeout          // the caller's deadline passed
	Canceled         // its context ended otherwise
	Gone             // there was no server, or it exited
	NodeDown
	Deadlock
	Outcomes
)

func (o Outcome) String() string {
	return [...]string{"ok", "error", "timeout", "canceled", "gone", "node_down", "deadlock"}[o]
}

// Results count the calls of a method by their Outcome. Failures are counted one by one, since
// a sample would miss the rare ones. Successes are the weights of a Stopwatch's samples.
type Results [Outcomes]atomic.Uint64
