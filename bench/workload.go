package main

import (
	"slices"
	"strings"
	"time"
)

// An entry's name starts with its contender.
const (
	goxtc      = "goxtc"
	otp        = "OTP"
	protoactor = "protoactor"
	channels   = "channels" // plain Go: goroutines, channels and the standard library
)

// Less is better in every unit.
const (
	nanoseconds  = "ns"
	microseconds = "µs"
	milliseconds = "ms"
	bytesEach    = "B"
	allocsEach   = "allocs"
)

// roundTime is how long a round lasts at scale 1 if its workload sets no size.
const roundTime = 150 * time.Millisecond

// A workload is one job, done by each of its entries.
type workload struct {
	name, about, unit string
	group             string // set by workloads

	// size is a round's n at scale 1. If it is zero, the cost of an operation
	// does not depend on how many there are, and each entry warms up and then
	// does as many as fit in roundTime.
	size int

	// client, if set, measures from outside: each entry is then a server.
	client func(r *round, s *server) error

	entries []entry
	targets []target
}

// An entry is one contender's way to do a workload.
type entry struct {
	name  string
	run   func(r *round) error
	erl   string // in place of run: a module in erl/, and integers for its run function
	cores int    // zero is all
}

func (e entry) isGoxtc() bool { return strings.HasPrefix(e.name, goxtc) }

func (e entry) isErlang() bool { return e.erl != "" }

func (w workload) needsErlang() bool { return slices.ContainsFunc(w.entries, entry.isErlang) }

// The kinds of target.
const (
	final  = "target" // a goal
	libxtc = "libxtc" // not a goal: what libxtc reports, on other hardware
)

// A target bounds one entry's median, by itself or against another's.
type target struct {
	kind        string
	of, against string
	bound       float64
	ceiling     bool // bounds the cost from above, not the speed from below
}

// faster asks that of be at least x times as fast as against.
func faster(kind, of string, x float64, against string) target {
	return target{kind: kind, of: of, against: against, bound: x}
}

// within asks that of cost at most x times what against does.
func within(of string, x float64, against string) target {
	return target{kind: final, of: of, against: against, bound: x, ceiling: true}
}

// atMost asks that of cost at most x, in the workload's unit.
func atMost(of string, x float64) target {
	return target{kind: final, of: of, bound: x, ceiling: true}
}
