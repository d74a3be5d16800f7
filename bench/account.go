package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// This file has the server of the service workloads, once for each Go contender.
// erl/account.erl is OTP's.

const (
	accounts       = 1000
	requestTimeout = 5 * time.Second
	slowWork       = 200 * time.Microsecond
)

// A deposit adds to an account's balance, and is answered with the new one.
type deposit struct {
	Amount int
	Slow   bool // the handler sleeps for slowWork
}

// A ledger is the part of an account that all contenders share.
type ledger struct{ balance int }

func (l *ledger) apply(d deposit) int {
	if d.Slow {
		time.Sleep(slowWork)
	}
	l.balance += d.Amount
	return l.balance
}

func anyOf[T any](s []T) T { return s[rand.IntN(len(s))] }

// An account passes each deposit on to one of next, if there are any.
type account struct {
	ledger
	next []proc.PID
}

var (
	depositMethod = svr.NewMethod[deposit, int]("account.deposit")
	balanceMethod = svr.NewMethod[struct{}, int]("account.balance")

	accountRoutes = []svr.Route[*account]{
		svr.Handle(depositMethod, (*account).deposit),
		svr.Handle(balanceMethod, (*account).getBalance),
	}
)

func accountDef(next []proc.PID) svr.Def[*account] {
	return svr.Def[*account]{
		Init:   func(*proc.Proc) (*account, error) { return &account{next: next}, nil },
		Routes: accountRoutes,
	}
}

func (a *account) deposit(ctx context.Context, d deposit) (int, error) {
	if len(a.next) > 0 {
		if _, err := depositMethod.Call(ctx, anyOf(a.next), d); err != nil {
			return 0, err
		}
	}
	return a.apply(d), nil
}

func (a *account) getBalance(context.Context, struct{}) (int, error) { return a.balance, nil }

// An inbox is a server made of a goroutine and a channel. Closing it ends the server.
type inbox chan request

type request struct {
	ctx context.Context
	deposit
	reply chan response // nil for a cast
}

type response struct {
	balance int
	err     error
}

func startInbox(capacity int, next []inbox) inbox {
	in := make(inbox, capacity)
	go func() {
		var l ledger
		for req := range in {
			var resp response
			if len(next) > 0 {
				_, resp.err = anyOf(next).call(req.ctx, req.deposit)
			}
			if resp.err == nil {
				resp.balance = l.apply(req.deposit)
			}
			if req.reply != nil {
				req.reply <- resp
			}
		}
	}()
	return in
}

// call makes a channel for each reply, since a caller that gives up leaves one behind.
func (in inbox) call(ctx context.Context, d deposit) (int, error) {
	reply := make(chan response, 1)
	if err := send(ctx, in, request{ctx, d, reply}); err != nil {
		return 0, err
	}
	resp, err := receive(ctx, reply)
	if err != nil {
		return 0, err
	}
	return resp.balance, resp.err
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func receive[T any](ctx context.Context, from <-chan T) (v T, err error) {
	select {
	case v = <-from:
		return v, nil
	case <-ctx.Done():
		return v, ctx.Err()
	}
}

func closeAll[C ~chan T, T any](channels []C) {
	for _, c := range channels {
		close(c)
	}
}

type accountActor struct {
	ledger
	next []*actor.PID
}

func accountProps(next []*actor.PID) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor { return &accountActor{next: next} })
}

func (a *accountActor) Receive(c actor.Context) {
	d, ok := c.Message().(*deposit)
	if !ok {
		return
	}
	if len(a.next) > 0 {
		if _, err := askActor(c, anyOf(a.next), d); err != nil {
			c.Respond(err)
			return
		}
	}
	if balance := a.apply(*d); c.Sender() != nil {
		c.Respond(balance)
	}
}

func askActor(from actor.SenderContext, to *actor.PID, d *deposit) (int, error) {
	reply, err := from.RequestFuture(to, d, requestTimeout).Result()
	if err != nil {
		return 0, err
	}
	balance, ok := reply.(int)
	if !ok {
		return 0, fmt.Errorf("wrong reply: %v", reply)
	}
	return balance, nil
}
