// Package pg is process groups. A member leaves when it exits; an empty group
// holds no memory.
//
// A send goes once to each process that was a member when it began, and never
// waits: its [Report] names the members that did not get it.
package pg

import (
	"bytes"
	"context"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Group is a named set of processes. Groups with the same loop and name are equal.
type Group struct {
	loop *core.Loop
	name string
}

// Named returns the group of l with that name. It need not have members.
func Named(l *xtc.Loop, name string) Group { return Group{(*core.Loop)(l), name} }

// A Report says who did not get a message, so that nothing is dropped in silence.
type Report struct {
	_      struct{}
	Sent   int
	Failed []Failure
}

// A Failure is the error of the send to one member.
type Failure struct {
	_   struct{}
	PID proc.PID
	Err error
}

func (r *Report) add(pid proc.PID, err error) {
	if err == nil {
		r.Sent++
	} else {
		r.Failed = append(r.Failed, Failure{PID: pid, Err: err})
	}
}

// Send gives each member a copy of data. The ctx only names the sender.
func (g Group) Send(ctx context.Context, data []byte) Report {
	return sendCopies(proc.From(ctx), g.snapshot(), data)
}

// SendOwned is Send with one copy fewer: the last member gets b itself. It always
// consumes b.
func (g Group) SendOwned(ctx context.Context, b xtc.Buf) Report {
	defer b.Release()
	data, members := b.Bytes(), g.snapshot()
	if len(members) == 0 {
		return Report{}
	}
	from, last := proc.From(ctx), len(members)-1
	r := sendCopies(from, members[:last], data)
	r.add(members[last], from.SendOwned(members[last], b))
	return r
}

// SendValue gives each member v itself, with no copy: they share it and only read it.
func (g Group) SendValue(ctx context.Context, v any) (r Report) {
	from := proc.From(ctx)
	for _, pid := range g.snapshot() {
		r.add(pid, from.SendValue(pid, v))
	}
	return r
}

// For so many members it is worth one more copy, which all their mail shares while it waits.
const manyMembers = 16

// sendCopies takes a nil from for a sender outside any process.
func sendCopies(from *proc.Proc, members []proc.PID, data []byte) (r Report) {
	if len(members) >= manyMembers {
		shared := new(bytes.Clone(data))
		for _, pid := range members {
			r.add(pid, core.PID(pid).Proc().SendShared((*core.Proc)(from), shared))
		}
		return r
	}
	for _, pid := range members {
		r.add(pid, from.Send(pid, data))
	}
	return r
}
