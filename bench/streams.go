package main

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
)

const (
	// The size is fixed because a longer round gives OTP and protoactor a longer backlog.
	streamSize = 500_000

	streamCap = 4096 // of a channel; it is a mailbox's default
)

func streams() []workload {
	return []workload{{
		name: "cast", about: "one of a stream of casts of a small struct to a server", unit: nanoseconds,
		size: streamSize,
		entries: []entry{
			{name: goxtc, run: onLoop(castServer)},
			{name: otp, erl: "cast"},
			{name: protoactor, run: onActors(castActor)},
			{name: channels, run: castInbox},
		},
		targets: []target{faster(final, goxtc, 1, channels)},
	}, {
		name: "counting", about: "one of a stream of values to a Handler", unit: nanoseconds,
		size: streamSize,
		entries: []entry{
			{name: goxtc, run: onLoop(countingHandler)},
			{name: otp, erl: "counting"},
			{name: protoactor, run: onActors(castActor)}, // it has only one kind of receiver
			{name: channels, run: countingChannel},
		},
		targets: []target{faster(final, goxtc, 1.2, channels)},
	}}
}

// stream times deposits of 1 to n from a plain goroutine, until balance has their sum.
func stream(r *round, put func(context.Context, deposit) error, balance func(context.Context) (int, error)) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	r.start()
	for i := range r.n {
		if err := put(ctx, deposit{Amount: i + 1}); err != nil {
			return err
		}
	}
	sum, err := balance(ctx)
	if err != nil {
		return err
	}
	r.stop(r.n)
	return check("sum", sum, r.n*(r.n+1)/2)
}

func castServer(p *proc.Proc, r *round) error {
	pid, err := accountDef(nil).Start(p)
	if err != nil {
		return err
	}
	return stream(r,
		func(ctx context.Context, d deposit) error { return depositMethod.Cast(ctx, pid, d) },
		func(ctx context.Context) (int, error) { return balanceMethod.Call(ctx, pid, struct{}{}) })
}

func castActor(root *actor.RootContext, r *round) error {
	pid := root.Spawn(accountProps(nil))
	return stream(r,
		func(_ context.Context, d deposit) error { root.Send(pid, &d); return nil },
		func(context.Context) (int, error) { return askActor(root, pid, &deposit{}) })
}

func castInbox(r *round) error { return streamTo(r, startInbox(streamCap, nil)) }

func streamTo(r *round, in inbox) error {
	defer close(in)
	return stream(r,
		func(ctx context.Context, d deposit) error { return send(ctx, in, request{ctx: ctx, deposit: d}) },
		func(ctx context.Context) (int, error) { return in.call(ctx, deposit{}) })
}

// A countdown sums deposits, and puts the sum on done after the last.
type countdown struct {
	ledger
	left int
	done chan int
}

func newCountdown(r *round) *countdown { return &countdown{left: r.n, done: make(chan int, 1)} }

func (c *countdown) add(d deposit) {
	c.apply(d)
	if c.left--; c.left == 0 {
		c.done <- c.balance
	}
}

func (c *countdown) wait(ctx context.Context) (int, error) { return receive(ctx, c.done) }

func countingHandler(p *proc.Proc, r *round) error {
	c := newCountdown(r)
	pid, err := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		defer m.Release()
		c.add(m.Value.(deposit))
		return nil
	}).Start(p)
	if err != nil {
		return err
	}
	return stream(r, func(ctx context.Context, d deposit) error { return proc.SendWait(ctx, pid, proc.Msg{Value: d}) }, c.wait)
}

func countingChannel(r *round) error {
	c, in := newCountdown(r), make(chan deposit, streamCap)
	defer close(in)
	go func() {
		for d := range in {
			c.add(d)
		}
	}()
	return stream(r, func(ctx context.Context, d deposit) error { return send(ctx, in, d) }, c.wait)
}
