package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

const orders durable.Kind = "order"

type Order struct{ Paid bool }

var (
	place  = svr.NewMethod[string, struct{}]("order.place")
	charge = svr.NewMethod[string, struct{}]("order.charge")
	expire = svr.NewMethod[struct{}, struct{}]("order.expire")
	paid   = svr.NewMethod[struct{}, bool]("order.paid")
)

// Place only records what is to be done.
func (o *Order) Place(ctx context.Context, card string) (none struct{}, err error) {
	return none, errors.Join(
		durable.Send(ctx, charge, durable.Self(ctx), card),
		durable.SetTimer(ctx, "expire", time.Now().Add(time.Hour), expire, none),
	)
}

// Charge runs after that has committed, and again if it fails or its node dies.
func (o *Order) Charge(ctx context.Context, card string) (none struct{}, err error) {
	if err := chargeCard(ctx, card, durable.Self(ctx).Key); err != nil { // the key lets the provider spot a repeat
		return none, err
	}
	o.Paid = true
	durable.StopTimer(ctx, "expire")
	return none, nil
}

func (o *Order) Expire(ctx context.Context, none struct{}) (struct{}, error) {
	durable.Delete(ctx)
	return none, nil
}

func chargeCard(_ context.Context, card, idempotencyKey string) error {
	fmt.Println("charging", card, "for", idempotencyKey)
	return nil
}

func Example() {
	shop, err := durable.New(durable.Config{Store: memory.New(), Defs: []durable.AnyDef{
		durable.Def[Order]{Kind: orders, Routes: []svr.Route[*Order]{
			svr.Handle(place, (*Order).Place), svr.Handle(charge, (*Order).Charge), svr.Handle(expire, (*Order).Expire),
			svr.Handle(paid, func(o *Order, _ context.Context, _ struct{}) (bool, error) { return o.Paid, nil }),
		}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	err = proc.Run(context.Background(), func(p *proc.Proc) error {
		if _, err := shop.Start(p); err != nil {
			return err
		}
		order := shop.Addr(orders.ID("o-17"))
		for range 2 { // as a client would that did not get the first answer
			if _, err := place.Call(durable.WithRequestID(p, "click-1"), order, "card-4"); err != nil {
				return err
			}
		}
		fmt.Println(paid.Call(p, order, struct{}{}))
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// charging card-4 for o-17
	// true <nil>
}
