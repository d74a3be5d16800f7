package durable

import (
	"context"
	"time"
)

// A Store keeps the servers' state, messages, timers and requests. Package storetest checks one.
//
// Any goroutine may use it. Keys, names and data are any bytes, and are ordered as bytes. Times
// are whole microseconds after 1970, or else the zero Time. A Store changes no argument. It may
// keep the data in them, and a System changes none that it gets. After Close, if it has one, its
// errors match [xtc.ErrClosed].
type Store interface {
	// ID is the same for the stores of two nodes only if they hold the same data.
	ID() string

	// Load gives each server, of which none is named twice, a higher epoch than it has ever had,
	// and returns what the server has once that is durable. A server with no state then expires
	// at the given time.
	Load(ctx context.Context, ids []ID, expires time.Time) ([]Record, error)

	// Commit applies the writes, and returns once they are durable. A write whose epoch is not its
	// server's latest is left out whole, and reported as fenced. After an error, each write has
	// been applied whole or not at all, or will be before its server's next Load returns.
	Commit(ctx context.Context, writes []Write) (fenced []bool, err error)

	// Read answers each query. It sees every Load and Commit that has returned, and writes nothing.
	Read(ctx context.Context, queries []Query) ([]Result, error)

	// Sweep removes requests, and servers with no state, that expire at or before now. It may stop
	// after limit of each, and reports whether there may be more. Messages and timers stay.
	Sweep(ctx context.Context, now time.Time, limit int) (more bool, err error)

	// Keys lists the servers that have state, in order, beginning at the key from.
	Keys(ctx context.Context, kind Kind, from string, limit int) ([]string, error)

	// Backlogs is Keys for the servers that have messages which are not parked.
	Backlogs(ctx context.Context, kind Kind, from string, limit int) ([]Backlog, error)

	// Timers lists those that are not parked, without their Data, by Due, key and name. It begins
	// behind after, unless that is nil.
	Timers(ctx context.Context, kind Kind, after *Task, limit int) ([]Task, error)

	// Parked is Timers for the parked tasks, with their Data, by key, timer name and Seq.
	Parked(ctx context.Context, kind Kind, after *Task, limit int) ([]Task, error)

	// Unpark finds the parked task with t's To, Seq and Timer, or reports false. If discard is set
	// it removes that. Otherwise it zeroes its Attempts and Failure and ends its parking. In the
	// same transaction it ends the server's epoch, so that whoever has that loads again.
	Unpark(ctx context.Context, t Task, discard bool) (found bool, err error)
}

// A Record is a server as [Store.Load] finds it.
type Record struct {
	Epoch        int64  // positive
	State, Calls []byte // as last written, or nil
	HasMessages  bool   // that are not parked
	NextTimer    time.Time
}

// A Write is the outcome of some turns of one server. No timer, message or request is in it twice.
type Write struct {
	ID    ID
	Epoch int64

	// These replace what the server has. State is nil if there is none, and only then is Expires
	// not zero. Calls is the library's record of recent calls.
	State, Calls []byte
	Expires      time.Time

	Send    []Task  // new messages from ID, in order: each gets a higher Seq than its earlier ones
	Handled []int64 // the Seq of messages to remove
	Failed  []Task  // messages, by Seq, with their new Due, Attempts, Failure and Parked

	ClearTimers bool     // remove all timers, parked or not, but for SetTimers
	StopTimers  []string // remove these
	SetTimers   []Task   // add or replace these

	Requests []Request // add or replace these
}

// A Task is a message or a timer.
type Task struct {
	To     ID
	Seq    int64  // positive for a message, and zero for a timer
	Timer  string // a timer's name, which is not empty
	From   ID     // a message's sender
	Method string
	Data   []byte // the request and its metadata; see [Task.Request]

	Sent     time.Time // when it was sent or set
	Due      time.Time // it is not handled before; zero for a message that has not failed
	Attempts int       // that have failed
	Failure  string    // the last one's error
	Parked   bool
}

// A Request is the record of a request ID.
type Request struct {
	ID      string
	Data    []byte
	Expires time.Time
}

// A Query asks about one server. It gets no parked tasks.
type Query struct {
	ID       ID
	State    bool
	Requests []string // IDs to look up

	Messages int  // how many to return at most
	Skip     []ID // senders whose messages to leave out

	Timers int // how many to return at most, of those that are due at Now
	Now    time.Time
}

// A Result answers a Query.
type Result struct {
	Epoch     int64 // the latest, or zero if the server is unknown
	State     []byte
	Requests  []Request // those that were found, in any order
	Messages  []Task    // the first by Seq, whether or not they are due
	Timers    []Task    // the first by Due and name
	NextTimer time.Time // the first Due after Now, if the Query asked for timers
}

// A Backlog is the messages that wait for one server, but for the parked ones.
type Backlog struct {
	Key      string
	Messages int
	Oldest   time.Time // the earliest Sent
}

// lastTime is the latest that a store is given.
var lastTime = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

// storeTime rounds t up to one that a store can hold.
func storeTime(t time.Time) time.Time {
	switch {
	case t.Unix() < 1:
		return time.Unix(1, 0)
	case t.After(lastTime):
		return lastTime
	}
	return time.UnixMicro(t.Add(time.Microsecond - 1).UnixMicro())
}

// now rounds down, so that nothing seems due before its time.
func now() time.Time { return time.UnixMicro(time.Now().UnixMicro()) }

// earlier returns the earlier of two times, where zero is never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
