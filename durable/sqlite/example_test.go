package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/sqlite"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func Example() {
	const counters durable.Kind = "counter"
	add := svr.NewMethod[int, int]("add")
	def := durable.Def[int]{Kind: counters, Routes: []svr.Route[*int]{
		svr.Handle(add, func(n *int, _ context.Context, d int) (int, error) { *n += d; return *n, nil }),
	}}
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for range 2 { // as two runs of a program would
		store, err := sqlite.Open(context.Background(), filepath.Join(dir, "counters.db"))
		if err != nil {
			log.Fatal(err)
		}
		system, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{def}})
		if err != nil {
			log.Fatal(err)
		}
		err = proc.Run(context.Background(), func(p *proc.Proc) error {
			if _, err := system.Start(p); err != nil {
				return err
			}
			fmt.Println(add.Call(p, system.Addr(counters.ID("visits")), 1))
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
		store.Close()
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}
