package batch_test

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/batch"
	"github.com/goxtc/goxtc/proc"
)

func Example() {
	// Each step doubles one more element of every request, in place.
	type vector struct {
		data []int
		next int
	}
	step := func(_ context.Context, jobs []*batch.Job[*vector]) error {
		for _, j := range jobs {
			v := j.Req
			v.data[v.next] *= 2
			if v.next++; v.next == len(v.data) {
				j.Finish(nil)
			}
		}
		return nil
	}
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		doubler, err := batch.Def[*vector]{
			Capacity:  64,
			MaxActive: 8,
			Init: func(*proc.Proc) (batch.Driver[*vector], error) {
				return batch.Driver[*vector]{Step: step}, nil
			},
		}.Start(p)
		if err != nil {
			return err
		}
		data := []int{1, 2, 3}
		ticket, err := batch.Submit(p, doubler, &vector{data: data}, 0)
		if err != nil {
			return err
		}
		if err := ticket.Wait(p); err != nil {
			return err
		}
		fmt.Println(data)
		return batch.Drain(p, doubler)
	})
	fmt.Println(err)
	// Output:
	// [2 4 6]
	// <nil>
}
