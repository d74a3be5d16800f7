package meter

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// The bounds on what is kept of exits.
const (
	MaxCrashes = 64
	MaxExits   = 1024
	maxReason  = 2 << 10
	maxStack   = 16 << 10
)

// An Exit is the end of a process. It is text and numbers, so it keeps nothing alive.
type Exit struct {
	Time       time.Time
	Serial     uint64
	PID        string
	Name, Kind string
	Reason     string // empty if it was normal

	Supervisor uint64 // its serial number, or zero
	ID         string // under that
}

// A Crash is an abnormal Exit, where it arose.
type Crash struct {
	Exit
	Stack  string
	Events []string // its last, if it was being recorded
}

// ReasonText returns the start of an exit reason, or "" for nil.
func ReasonText(reason error) string {
	if reason == nil {
		return ""
	}
	text := fmt.Sprint(reason) // which survives a panic in the Error method
	return strings.Clone(text[:min(len(text), maxReason)])
}

// AddExit records an exit, and forgets the oldest if there are too many.
func (l *Loop) AddExit(e Exit) { l.exits.add(e, MaxExits) }

// AddCrash is AddExit for a crash.
func (l *Loop) AddCrash(e Exit, stack []byte, events []string) {
	l.crashes.add(Crash{e, string(stack[:min(len(stack), maxStack)]), events}, MaxCrashes)
}

// RecentExits returns the latest exits, newest first.
func (l *Loop) RecentExits() []Exit { return l.exits.all() }

// Crashes returns the latest crashes, newest first.
func (l *Loop) Crashes() []Crash { return l.crashes.all() }

// A recent keeps the latest values.
type recent[T any] struct {
	mu     sync.Mutex
	values []T
	oldest int
}

func (r *recent[T]) add(v T, limit int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.values) < limit {
		r.values = append(r.values, v)
	} else {
		r.values[r.oldest], r.oldest = v, (r.oldest+1)%limit
	}
}

func (r *recent[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := slices.Concat(r.values[r.oldest:], r.values[:r.oldest])
	slices.Reverse(all)
	return all
}
