package main

import (
	"context"
	"math/rand/v2"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

const transfersInFlight = 1000

// A transfer is cast to the lower-numbered of two random accounts, which calls the
// higher and then casts the next transfer. So calls cannot form a cycle, and nearly
// every account gets both casts and calls.
func bank() []workload {
	return []workload{{
		name: "bank", about: "one of 1,000 casts in flight among 1,000 servers, whose handler calls another", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: onLoop(bankServers)},
			{name: otp, erl: "bank 1000 1000"},
			{name: channels, run: bankChannels},
		},
		targets: []target{faster(final, goxtc, 0.8, channels)},
	}}
}

type transfer struct {
	To   int
	Left int // transfers to follow this one
}

func newTransfer(left int) (from int, t transfer) {
	a, b := rand.IntN(accounts), rand.IntN(accounts-1)
	if b >= a {
		b++
	}
	return min(a, b), transfer{To: max(a, b), Left: left}
}

// turnover is what an account has paid and been paid.
type turnover struct{ Paid, Received int }

// runBank times the transfers, each run of which ends on done, and audits the accounts.
func runBank(r *round, done <-chan error, cast func(int, transfer) error, audit func(int) (turnover, error)) error {
	each := max(1, r.n/transfersInFlight)
	r.start()
	for range transfersInFlight {
		if err := cast(newTransfer(each - 1)); err != nil {
			return err
		}
	}
	if err := r.await(context.Background(), done, transfersInFlight, each*transfersInFlight); err != nil {
		return err
	}
	var sum turnover
	for i := range accounts {
		t, err := audit(i)
		if err != nil {
			return err
		}
		sum.Paid += t.Paid
		sum.Received += t.Received
	}
	if err := check("sum paid", sum.Paid, each*transfersInFlight); err != nil {
		return err
	}
	return check("sum received", sum.Received, sum.Paid)
}

var (
	transferMethod = svr.NewMethod[transfer, struct{}]("bank.transfer")
	creditMethod   = svr.NewMethod[int, turnover]("bank.credit")
)

type bankAccount struct {
	turnover
	peers []proc.PID
	done  chan<- error
}

func (a *bankAccount) credit(_ context.Context, amount int) (turnover, error) {
	a.Received += amount
	return a.turnover, nil
}

func (a *bankAccount) transfer(ctx context.Context, t transfer) (struct{}, error) {
	_, err := creditMethod.Call(ctx, a.peers[t.To], 1)
	a.Paid++
	if err == nil && t.Left > 0 {
		from, next := newTransfer(t.Left - 1)
		err = transferMethod.Cast(ctx, a.peers[from], next)
	}
	if err != nil || t.Left == 0 {
		a.done <- err
	}
	return struct{}{}, nil
}

func bankServers(p *proc.Proc, r *round) error {
	pids, done := make([]proc.PID, accounts), make(chan error, transfersInFlight)
	err := startAll(p, pids, svr.Def[*bankAccount]{
		Init: func(*proc.Proc) (*bankAccount, error) { return &bankAccount{peers: pids, done: done}, nil },
		Routes: []svr.Route[*bankAccount]{
			svr.Handle(transferMethod, (*bankAccount).transfer),
			svr.Handle(creditMethod, (*bankAccount).credit),
		},
	})
	if err != nil {
		return err
	}
	return runBank(r, done,
		func(from int, t transfer) error { return transferMethod.Cast(p, pids[from], t) },
		func(i int) (turnover, error) { return creditMethod.Call(p, pids[i], 0) })
}

type bankInbox chan bankRequest

// A bankRequest is a credit if it has a reply, and otherwise a transfer.
type bankRequest struct {
	transfer
	amount int
	reply  chan turnover
}

func (in bankInbox) credit(ctx context.Context, amount int) (turnover, error) {
	reply := make(chan turnover, 1)
	if err := send(ctx, in, bankRequest{amount: amount, reply: reply}); err != nil {
		return turnover{}, err
	}
	return receive(ctx, reply)
}

func (in bankInbox) serve(ctx context.Context, peers []bankInbox, done chan<- error) {
	ctx, cancel := context.WithCancel(ctx) // or all servers' selects would contend for one channel
	defer cancel()
	var own turnover
	for req := range in {
		if req.reply != nil {
			own.Received += req.amount
			req.reply <- own
			continue
		}
		_, err := peers[req.To].credit(ctx, 1)
		own.Paid++
		if err == nil && req.Left > 0 {
			from, next := newTransfer(req.Left - 1)
			err = send(ctx, peers[from], bankRequest{transfer: next})
		}
		if err != nil || req.Left == 0 {
			done <- err
		}
	}
}

func bankChannels(r *round) error {
	ctx := context.Background()
	inboxes, done := make([]bankInbox, accounts), make(chan error, transfersInFlight)
	for i := range inboxes {
		inboxes[i] = make(bankInbox, transfersInFlight) // with less room, the casts could deadlock
		go inboxes[i].serve(ctx, inboxes, done)
	}
	defer closeAll(inboxes)
	return runBank(r, done,
		func(from int, t transfer) error { return send(ctx, inboxes[from], bankRequest{transfer: t}) },
		func(i int) (turnover, error) { return inboxes[i].credit(ctx, 0) })
}
