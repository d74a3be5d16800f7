package svr_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func ExampleWithMetadata() {
	whose := svr.NewMethod[struct{}, string]("whose")
	def := svr.Def[struct{}]{
		Init: func(*proc.Proc) (struct{}, error) { return struct{}{}, nil },
		Routes: []svr.Route[struct{}]{svr.Handle(whose, func(_ struct{}, ctx context.Context, _ struct{}) (string, error) {
			return svr.Metadata(ctx, "tenant"), nil // the same on another node
		})},
	}
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		server, err := def.Start(p)
		if err != nil {
			return err
		}
		tenant, err := whose.Call(svr.WithMetadata(p, "tenant", "blue"), server, struct{}{})
		fmt.Println(tenant)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: blue
}

func ExampleAllMetadata() {
	ctx := svr.WithMetadata(context.Background(), "tenant", "blue")
	ctx = svr.WithMetadata(ctx, "request", "7")
	ctx = svr.WithMetadata(ctx, "tenant", "green")
	for key, value := range svr.AllMetadata(ctx) {
		fmt.Println(key, value)
	}
	// Output:
	// request 7
	// tenant green
}
