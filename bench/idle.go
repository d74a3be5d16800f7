package main

import (
	"context"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
)

func idle() []workload {
	return []workload{{
		name: "idle", about: "memory for each of 200,000 idle Handlers", unit: bytesEach,
		size: 200_000,
		entries: []entry{
			{name: goxtc, run: onLoop(idleHandlers)},
			{name: otp, erl: "idle"},
			{name: protoactor, run: onActors(idleActors)},
			{name: channels, run: idleChannels},
		},
		targets: []target{atMost(goxtc, 256)},
	}}
}

func idleServer() []workload {
	return []workload{{
		name: "idle-server", about: "memory for each of 200,000 idle servers with two routes", unit: bytesEach,
		size: 200_000,
		entries: []entry{
			{name: goxtc, run: onLoop(idleServers)},
			{name: otp, erl: "idle_server"},
			{name: channels, run: idleInboxes},
		},
		targets: []target{atMost(goxtc, 400)},
	}}
}

// weigh measures the processes that start makes. Each must answer wake through
// answered before it is weighed, and again afterwards to show that it was alive.
func weigh(r *round, answered *sync.WaitGroup, start, wake func() error) error {
	rollCall := func() error {
		answered.Add(r.n)
		if err := wake(); err != nil {
			return err
		}
		answered.Wait()
		return nil
	}
	before := liveBytes()
	if err := start(); err != nil {
		return err
	}
	if err := rollCall(); err != nil {
		return err
	}
	r.value = (liveBytes() - before) / float64(r.n)
	return rollCall()
}

// answering returns a Handler that counts each message off answered.
func answering(answered *sync.WaitGroup) proc.Handler {
	return func(_ *proc.Proc, m proc.Msg) error {
		m.Release()
		answered.Done()
		return nil
	}
}

func idleHandlers(p *proc.Proc, r *round) error {
	var answered sync.WaitGroup
	pids := make([]proc.PID, r.n)
	return weigh(r, &answered,
		func() error { return startAll(p, pids, answering(&answered)) },
		func() error { return sendAll(p, pids, nil) })
}

func idleActors(root *actor.RootContext, r *round) error {
	var answered sync.WaitGroup
	props := actor.PropsFromFunc(func(c actor.Context) {
		if _, ok := c.Message().(struct{}); ok {
			answered.Done()
		}
	})
	pids := make([]*actor.PID, r.n)
	return weigh(r, &answered, func() error {
		for i := range pids {
			pids[i] = root.Spawn(props)
		}
		return nil
	}, func() error {
		for _, pid := range pids {
			root.Send(pid, struct{}{})
		}
		return nil
	})
}

func idleChannels(r *round) error {
	var answered sync.WaitGroup
	inboxes := make([]chan struct{}, r.n)
	return weigh(r, &answered, func() error {
		for i := range inboxes {
			in := make(chan struct{}, 1)
			inboxes[i] = in
			go func() {
				for range in {
					answered.Done()
				}
			}()
		}
		return nil
	}, func() error {
		for _, in := range inboxes {
			in <- struct{}{}
		}
		return nil
	})
}

// weighAccounts is weigh for servers that answer a deposit with their balance.
func weighAccounts(r *round, start func() error, call func(account int, d deposit) (int, error)) error {
	var answered sync.WaitGroup
	deposits := 0
	return weigh(r, &answered, start, func() error {
		deposits++
		for i := range r.n {
			balance, err := call(i, deposit{Amount: 1})
			if err != nil {
				return err
			}
			if err := check("balance", balance, deposits); err != nil {
				return err
			}
			answered.Done()
		}
		return nil
	})
}

func idleServers(p *proc.Proc, r *round) error {
	pids := make([]proc.PID, r.n)
	return weighAccounts(r,
		func() error { return startAll(p, pids, accountDef(nil)) },
		func(i int, d deposit) (int, error) { return depositMethod.Call(p, pids[i], d) })
}

func idleInboxes(r *round) error {
	inboxes := make([]inbox, r.n)
	return weighAccounts(r, func() error {
		for i := range inboxes {
			inboxes[i] = startInbox(0, nil)
		}
		return nil
	}, func(i int, d deposit) (int, error) { return inboxes[i].call(context.Background(), d) })
}
