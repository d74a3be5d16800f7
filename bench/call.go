package main

import (
	"context"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// A counter adds each request's count and answers with its total. A call in
// goxtc has no timeout of its own, so the others do not pay for one either.
func call() []workload {
	return []workload{{
		name: "call", about: "Method.Call from a Func", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: callServer(false)},
			{name: otp, erl: "call"},
			{name: protoactor, run: onActors(callActor)},
			{name: channels, run: callChannels},
		},
		targets: []target{faster(final, goxtc, 3, otp)},
	}, {
		name: "call-inline", about: "the same with Def.Inline", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: callServer(true)},
			{name: otp, erl: "call"},
		},
		targets: []target{faster(final, goxtc, 14, otp)},
	}}
}

type counter struct{ total int }

func (c *counter) add(_ context.Context, req payload) (int, error) {
	c.total += getCount(req[:])
	return c.total, nil
}

func counterDef(add *svr.Method[payload, int], inline bool) svr.Def[*counter] {
	return svr.Def[*counter]{
		Init:   func(*proc.Proc) (*counter, error) { return new(counter), nil },
		Routes: []svr.Route[*counter]{svr.Handle(add, (*counter).add)},
		Inline: inline,
	}
}

func callServer(inline bool) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		add := svr.NewMethod[payload, int]("counter.add")
		pid, err := counterDef(add, inline).Start(p)
		if err != nil {
			return err
		}
		return callCounter(p, r, add, pid)
	})
}

func callCounter(p *proc.Proc, r *round, add *svr.Method[payload, int], pid proc.PID) (err error) {
	req, total := newPayload(1), 0
	r.start()
	for range r.n {
		if total, err = add.Call(p, pid, req); err != nil {
			return err
		}
	}
	r.stop(r.n)
	return check("total", total, r.n)
}

func callActor(root *actor.RootContext, r *round) (err error) {
	sum := 0
	pid := root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		if req, ok := c.Message().(*payload); ok {
			sum += getCount(req[:])
			c.Respond(sum)
		}
	}))
	const noTimeout = -1
	req := newPayload(1)
	var reply any
	r.start()
	for range r.n {
		if reply, err = root.RequestFuture(pid, &req, noTimeout).Result(); err != nil {
			return err
		}
	}
	r.stop(r.n)
	total, ok := reply.(int)
	if !ok {
		return fmt.Errorf("wrong reply: %v", reply)
	}
	return check("total", total, r.n)
}

type addRequest struct {
	payload
	reply chan int
}

func countChannel(requests <-chan addRequest) {
	sum := 0
	for req := range requests {
		sum += getCount(req.payload[:])
		req.reply <- sum
	}
}

func callChannels(r *round) error {
	requests := make(chan addRequest)
	defer close(requests)
	go countChannel(requests)
	req, total := addRequest{newPayload(1), make(chan int, 1)}, 0
	r.start()
	for range r.n {
		requests <- req
		total = <-req.reply
	}
	r.stop(r.n)
	return check("total", total, r.n)
}
