package main

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/svr"
)

const accounts durable.Kind = "account"

// An Account counts its transfers too, so that an audit would see one that was lost or doubled.
type Account struct{ Balance, Paid, Received int }

// A Payment is a transfer from the account that handles it.
type Payment struct {
	To     string
	Amount int
}

var (
	deposit = svr.NewMethod[int, Account]("account.deposit")
	pay     = svr.NewMethod[Payment, Account]("account.pay")
	receive = svr.NewMethod[int, struct{}]("account.receive")
	show    = svr.NewMethod[struct{}, Account]("account.show")

	errAmount = errors.New("the amount is not from 1 to a billion")
	errFunds  = errors.New("not enough money")
)

var accountDef = durable.Def[Account]{Kind: accounts, Routes: []svr.Route[*Account]{
	svr.Handle(deposit, (*Account).deposit), svr.Handle(pay, (*Account).pay),
	svr.Handle(receive, (*Account).receive), svr.Handle(show, (*Account).show),
}}

func valid(amount int) bool { return amount > 0 && amount <= 1e9 }

func (a *Account) deposit(_ context.Context, amount int) (Account, error) {
	if !valid(amount) {
		return Account{}, errAmount
	}
	a.Balance += amount
	return *a, nil
}

// pay's debit and its message commit together, so money is never only half moved.
func (a *Account) pay(ctx context.Context, p Payment) (Account, error) {
	switch {
	case !valid(p.Amount):
		return Account{}, errAmount
	case a.Balance < p.Amount:
		return Account{}, errFunds
	}
	a.Balance, a.Paid = a.Balance-p.Amount, a.Paid+1
	return *a, durable.Send(ctx, receive, accounts.ID(p.To), p.Amount)
}

func (a *Account) receive(_ context.Context, amount int) (none struct{}, err error) {
	a.Balance, a.Received = a.Balance+amount, a.Received+1
	return none, nil
}

func (a *Account) show(context.Context, struct{}) (Account, error) { return *a, nil }
