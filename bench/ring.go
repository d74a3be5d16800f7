package main

import (
	"context"
	"errors"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
)

const ringSize = 1000

// A token counts down its hops, and must run out at the right node.
func ring() []workload {
	return []workload{{
		name: "ring", about: "one hop among 1,000 Handlers", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: onLoop(ringHandlers)},
			{name: otp, erl: "ring 1000"},
			{name: protoactor, run: onActors(ringActors)},
			{name: channels, run: ringChannels},
		},
		targets: []target{faster(final, goxtc, 6, otp)},
	}}
}

// hop takes one hop off the token, if it has any left.
func hop(token []byte) bool {
	left := getCount(token)
	if left > 0 {
		setCount(token, left-1)
	}
	return left > 0
}

func checkRing(token []byte, node, hops int) error {
	return errors.Join(checkPayload(token, 0), check("last node", node, hops%ringSize))
}

func ringHandlers(p *proc.Proc, r *round) (err error) {
	done := make(chan error, 1)
	nodes := make([]proc.PID, ringSize)
	for i := range nodes {
		nodes[i], err = proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			token := m.Bytes()
			if !hop(token) {
				return finish(done, checkRing(token, i, r.n))
			}
			return p.Send(nodes[(i+1)%ringSize], token)
		}).Start(p, proc.WithLink())
		if err != nil {
			return err
		}
	}
	token := newPayload(r.n)
	r.start()
	if err := p.Send(nodes[0], token[:]); err != nil {
		return err
	}
	return r.await(p, done, 1, r.n)
}

func ringActors(root *actor.RootContext, r *round) error {
	done := make(chan error, 1)
	nodes := make([]*actor.PID, ringSize)
	for i := range nodes {
		nodes[i] = root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
			switch token, ok := c.Message().(*payload); {
			case !ok:
			case hop(token[:]):
				c.Send(nodes[(i+1)%ringSize], token)
			default:
				done <- checkRing(token[:], i, r.n)
			}
		}))
	}
	r.start()
	root.Send(nodes[0], new(newPayload(r.n)))
	return r.await(context.Background(), done, 1, r.n)
}

func ringChannels(r *round) error {
	done := make(chan error, 1)
	nodes := make([]chan payload, ringSize)
	for i := range nodes {
		nodes[i] = make(chan payload)
		defer close(nodes[i])
	}
	for i, in := range nodes {
		go func() {
			next := nodes[(i+1)%ringSize]
			for token := range in {
				if !hop(token[:]) {
					done <- checkRing(token[:], i, r.n)
					return
				}
				next <- token
			}
		}()
	}
	r.start()
	nodes[0] <- newPayload(r.n)
	return r.await(context.Background(), done, 1, r.n)
}
