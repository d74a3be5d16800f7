package main

import (
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	faninSenders = 8
	faninCap     = 4096
)

// OTP and protoactor keep their unbounded mailboxes, so their senders never
// wait. The size is fixed because a longer round gives them a longer backlog.
func fanin() []workload {
	return []workload{{
		name: "fanin", about: "a message from one of 8 senders to a Handler with a mailbox of 4,096", unit: nanoseconds,
		size: 800_000,
		entries: []entry{
			{name: goxtc, run: onLoop(faninHandler)},
			{name: otp, erl: "fanin 8"},
			{name: protoactor, run: onActors(faninActors)},
			{name: channels, run: faninChannels},
		},
		targets: []target{faster(final, goxtc, 1.3, channels)},
	}}
}

// A tally sums the messages of senders that each count from 1 to each.
type tally struct{ each, left, sum int }

func newTally(r *round) (t *tally, each, total int) {
	each = max(1, r.n/faninSenders)
	return &tally{each: each, left: each * faninSenders}, each, each * faninSenders
}

// add reports whether b was the last message.
func (t *tally) add(b []byte) bool {
	t.sum += getCount(b)
	t.left--
	return t.left == 0
}

func (t *tally) check() error { return check("sum", t.sum, faninSenders*t.each*(t.each+1)/2) }

func faninHandler(p *proc.Proc, r *round) error {
	t, each, total := newTally(r)
	done := make(chan error, 1)
	sink, err := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		defer m.Release()
		if t.add(m.Bytes()) {
			return finish(done, t.check())
		}
		return nil
	}).Start(p, proc.WithLink(), proc.WithMailboxCap(faninCap))
	if err != nil {
		return err
	}
	sender := func(p *proc.Proc) error {
		b := newPayload(0)
		for i := range each {
			setCount(b[:], i+1)
			err := p.Send(sink, b[:])
			if errors.Is(err, xtc.ErrFull) {
				err = proc.SendWait(p, sink, proc.Msg{Buf: xtc.Clone(b[:])})
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	r.start()
	for range faninSenders {
		if _, err := proc.Spawn(p, sender, proc.WithLink()); err != nil {
			return err
		}
	}
	return r.await(p, done, 1, total)
}

func faninActors(root *actor.RootContext, r *round) error {
	t, each, total := newTally(r)
	done := make(chan error, 1)
	sink := root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		if b, ok := c.Message().(*payload); ok && t.add(b[:]) {
			done <- t.check()
		}
	}))
	r.start()
	for range faninSenders {
		go func() {
			b := newPayload(0)
			for i := range each {
				setCount(b[:], i+1)
				root.Send(sink, new(b))
			}
		}()
	}
	return r.await(context.Background(), done, 1, total)
}

func faninChannels(r *round) error {
	t, each, total := newTally(r)
	sink := make(chan payload, faninCap)
	r.start()
	for range faninSenders {
		go func() {
			b := newPayload(0)
			for i := range each {
				setCount(b[:], i+1)
				sink <- b
			}
		}()
	}
	for b := range sink {
		if t.add(b[:]) {
			break
		}
	}
	r.stop(total)
	return t.check()
}
