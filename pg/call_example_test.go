package pg_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// A call to every member gathers the answers.
func ExampleGroup_Members() {
	size := svr.NewMethod[struct{}, int]("shard.size")
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		shards := pg.Named(p.Loop(), "shards")
		var err error
		for _, n := range []int{10, 20, 30} {
			_, failed := svr.Def[int]{
				Init:   func(p *proc.Proc) (int, error) { return n, shards.Join(p.Self()) },
				Routes: []svr.Route[int]{svr.Handle(size, func(n int, _ context.Context, _ struct{}) (int, error) { return n, nil })},
			}.Start(p)
			err = errors.Join(err, failed)
		}
		if err != nil {
			return err
		}
		answers, err := size.CallAll(p, shards.Members(), struct{}{})
		total := 0
		for _, a := range answers {
			total += a.Resp
		}
		fmt.Println(total)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 60
}
