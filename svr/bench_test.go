package svr_test

import (
	"context"
	"testing"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// BenchmarkCall is for profiling. Module bench has the comparisons.
func BenchmarkCall(b *testing.B) {
	first := svr.NewMethod[[64]byte, byte]("first")
	for name, inline := range map[string]bool{"queued": false, "inline": true} {
		b.Run(name, func(b *testing.B) {
			err := proc.Run(b.Context(), func(p *proc.Proc) error {
				pid, err := svr.Def[int]{
					Init: func(*proc.Proc) (int, error) { return 0, nil },
					Routes: []svr.Route[int]{
						svr.Handle(first, func(_ int, _ context.Context, req [64]byte) (byte, error) { return req[0], nil }),
					},
					Inline: inline,
				}.Start(p)
				for i := 0; i < b.N && err == nil; i++ {
					_, err = first.Call(p, pid, [64]byte{})
				}
				return err
			})
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}
