package main

import (
	"strconv"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

const poolSize = 8

func pool() []workload {
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = "user:" + strconv.Itoa(i)
	}
	return []workload{{
		name: "pool", about: "a call by one of 8 callers through a pool of 8 servers", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: callPool(func(p *svr.Pool, _ int) proc.Addr { return p })},
			{name: goxtc + " least loaded", run: callPool(func(p *svr.Pool, _ int) proc.Addr { return p.LeastLoaded() })},
			{name: goxtc + " by key", run: callPool(func(p *svr.Pool, i int) proc.Addr { return p.Key(keys[i%len(keys)]) })},
			{name: otp, erl: "call_pool 8"},
		},
	}}
}

func callPool(pick func(p *svr.Pool, i int) proc.Addr) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		add := svr.NewMethod[payload, int]("counter.add")
		members := make([]proc.Addr, poolSize)
		for i := range members {
			pid, err := counterDef(add, false).Start(p)
			if err != nil {
				return err
			}
			members[i] = pid
		}
		pool, each, done := svr.NewPool(members...), max(1, r.n/poolSize), make(chan error, poolSize)
		caller := func(p *proc.Proc) (err error) {
			req := newPayload(1)
			for i := 0; i < each && err == nil; i++ {
				_, err = add.Call(p, pick(pool, i), req)
			}
			return finish(done, err)
		}
		r.start()
		if err := startAll(p, make([]proc.PID, poolSize), proc.Func(caller)); err != nil {
			return err
		}
		if err := r.await(p, done, poolSize, each*poolSize); err != nil {
			return err
		}
		total := 0
		for _, m := range members {
			if err := svr.Inspect(p, m, func(c *counter) { total += c.total }); err != nil {
				return err
			}
		}
		return check("total", total, each*poolSize)
	})
}
