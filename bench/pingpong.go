package main

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
)

// The answering side counts each trip in the payload, and the asking side
// checks that count against its own.
func pingpong() []workload {
	return []workload{{
		name: "pingpong", about: "a round trip between two Handlers", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: pingpongHandlers(1)},
			{name: otp, erl: "pingpong 1"},
			{name: protoactor, run: onActors(pingpongActors)},
			{name: channels, run: pingpongChannels(1)},
		},
		targets: []target{faster(final, goxtc, 4.5, otp)},
	}, {
		name: "pingpong-func", about: "a round trip between two Funcs", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: onLoop(pingpongFuncs)},
			{name: otp, erl: "pingpong 1"},
			{name: channels, run: pingpongChannels(1)},
		},
		targets: []target{faster(final, goxtc, 0.9, channels)},
	}}
}

func pong(p *proc.Proc, m proc.Msg) error {
	b := m.Bytes()
	setCount(b, getCount(b)+1)
	err := p.Send(m.From, b)
	m.Release()
	return err
}

func pingpongHandlers(pairs int) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		trips := max(1, r.n/pairs)
		done := make(chan error, pairs)
		pingers := make([]proc.PID, pairs)
		for i := range pingers {
			peer, err := proc.Handler(pong).Start(p, proc.WithLink())
			if err != nil {
				return err
			}
			sent := 0
			pingers[i], err = proc.Handler(func(p *proc.Proc, m proc.Msg) error {
				defer m.Release()
				if sent == trips {
					return finish(done, checkPayload(m.Bytes(), trips))
				}
				sent++
				return p.Send(peer, m.Bytes())
			}).Start(p, proc.WithLink())
			if err != nil {
				return err
			}
		}
		ball := newPayload(0)
		r.start()
		if err := sendAll(p, pingers, ball[:]); err != nil {
			return err
		}
		return r.await(p, done, pairs, trips*pairs)
	})
}

func pingpongFuncs(p *proc.Proc, r *round) error {
	peer, err := proc.Spawn(p, func(p *proc.Proc) error {
		for range r.n {
			m, err := p.Recv()
			if err != nil {
				return err
			}
			if err := pong(p, m); err != nil {
				return err
			}
		}
		return nil
	}, proc.WithLink())
	if err != nil {
		return err
	}
	ball := newPayload(0)
	r.start()
	for range r.n {
		if err := p.Send(peer, ball[:]); err != nil {
			return err
		}
		m, err := p.Recv()
		if err != nil {
			return err
		}
		copy(ball[:], m.Bytes())
		m.Release()
	}
	r.stop(r.n)
	return checkPayload(ball[:], r.n)
}

func pingpongActors(root *actor.RootContext, r *round) error {
	peer := root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		if b, ok := c.Message().(*payload); ok {
			setCount(b[:], getCount(b[:])+1)
			c.Respond(b)
		}
	}))
	done := make(chan error, 1)
	sent := 0
	pinger := root.Spawn(actor.PropsFromFunc(func(c actor.Context) {
		switch b, ok := c.Message().(*payload); {
		case !ok:
		case sent == r.n:
			done <- checkPayload(b[:], r.n)
		default:
			sent++
			c.Request(peer, b)
		}
	}))
	r.start()
	root.Send(pinger, new(newPayload(0)))
	return r.await(context.Background(), done, 1, r.n)
}

func pongChannel(there <-chan payload, back chan<- payload) {
	for b := range there {
		setCount(b[:], getCount(b[:])+1)
		back <- b
	}
}

func pingpongChannels(pairs int) func(*round) error {
	return func(r *round) error {
		trips := max(1, r.n/pairs)
		done := make(chan error, pairs)
		begin := make(chan struct{})
		for range pairs {
			there, back := make(chan payload), make(chan payload)
			go pongChannel(there, back)
			go func() {
				defer close(there)
				<-begin
				b := newPayload(0)
				for range trips {
					there <- b
					b = <-back
				}
				done <- checkPayload(b[:], trips)
			}()
		}
		r.start()
		close(begin)
		return r.await(context.Background(), done, pairs, trips*pairs)
	}
}
