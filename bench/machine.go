package main

import (
	"context"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/proc"
)

// The machine is a till that changes state with every deposit. It sets one
// aside while it is empty, and banks both when the next comes.
func machines() []workload {
	return []workload{{
		name: "machine-event", about: "one of a stream of values to an fsm, each of which changes its state", unit: nanoseconds,
		size: streamSize,
		entries: []entry{
			{name: goxtc, run: onLoop(tillEvents)},
			{name: otp, erl: "till 0"},
			{name: channels, run: func(r *round) error { return streamTo(r, startTillInbox()) }},
		},
		targets: []target{faster(final, goxtc, 0.9, channels)},
	}, {
		name: "machine-call", about: "a call from a goroutine to the same fsm", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: onLoop(tillCalls)},
			{name: otp, erl: "till 1"},
			{name: channels, run: tillInboxCalls},
		},
		targets: []target{faster(final, goxtc, 1, channels)},
	}}
}

type tillState int

const (
	empty tillState = iota
	holding
)

type till struct{ held, banked int }

func (t *till) step(s tillState, d deposit) tillState {
	if s == empty {
		t.held = d.Amount
		return holding
	}
	t.held, t.banked = 0, t.banked+t.held+d.Amount
	return empty
}

func (t *till) total() int { return t.held + t.banked }

var tillDef = fsm.Def[tillState, till]{
	Init: func(*fsm.Machine[tillState, till]) (tillState, till, error) { return empty, till{}, nil },
	Handle: func(m *fsm.Machine[tillState, till], ev fsm.Event) error {
		if d, ok := ev.Msg.Value.(deposit); ok {
			m.Goto(m.Data.step(m.State(), d))
		} else if d, reply, ok := fsm.Match(ev, depositMethod); ok {
			m.Goto(m.Data.step(m.State(), d))
			return reply.Send(m.Data.total(), nil)
		}
		return nil
	},
}

func tillEvents(p *proc.Proc, r *round) error {
	pid, err := tillDef.Start(p)
	if err != nil {
		return err
	}
	return stream(r,
		func(ctx context.Context, d deposit) error { return proc.SendWait(ctx, pid, proc.Msg{Value: d}) },
		func(ctx context.Context) (int, error) { return depositMethod.Call(ctx, pid, deposit{}) })
}

// callInTurn is stream for deposits that are each answered.
func callInTurn(r *round, call func(context.Context, deposit) (int, error)) error {
	total := 0
	return stream(r,
		func(ctx context.Context, d deposit) (err error) { total, err = call(ctx, d); return err },
		func(context.Context) (int, error) { return total, nil })
}

func tillCalls(p *proc.Proc, r *round) error {
	pid, err := tillDef.Start(p)
	if err != nil {
		return err
	}
	return callInTurn(r, func(ctx context.Context, d deposit) (int, error) { return depositMethod.Call(ctx, pid, d) })
}

func startTillInbox() inbox {
	in := make(inbox, streamCap)
	go func() {
		state, t := empty, till{}
		for req := range in {
			state = t.step(state, req.deposit)
			if req.reply != nil {
				req.reply <- response{balance: t.total()}
			}
		}
	}()
	return in
}

func tillInboxCalls(r *round) error {
	in := startTillInbox()
	defer close(in)
	return callInTurn(r, in.call)
}
