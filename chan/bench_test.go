package xchan

import (
	"context"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

// A pipe is a Queue, or a built-in channel used so that a context can end its waits.
type pipe interface {
	Send(ctx context.Context, v int) error
	Recv(ctx context.Context) (int, error)
}

type builtin chan int

func (c builtin) Send(ctx context.Context, v int) error {
	select {
	case c <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c builtin) Recv(ctx context.Context) (int, error) {
	select {
	case v := <-c:
		return v, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// bare is a built-in channel whose waits nothing can end.
type bare chan int

func (c bare) Send(_ context.Context, v int) error { c <- v; return nil }
func (c bare) Recv(context.Context) (int, error)   { return <-c, nil }

func eachPipe(b *testing.B, f func(b *testing.B, c pipe)) {
	const capacity = 128
	b.Run("Queue", func(b *testing.B) { f(b, newQueue[int](b, capacity)) })
	b.Run("select", func(b *testing.B) { f(b, make(builtin, capacity)) })
	b.Run("bare", func(b *testing.B) { f(b, make(bare, capacity)) })
}

func BenchmarkUncontended(b *testing.B) {
	eachPipe(b, func(b *testing.B, c pipe) {
		ctx := b.Context()
		for b.Loop() {
			lt.OK(b, c.Send(ctx, 1))
			_, err := c.Recv(ctx)
			lt.OK(b, err)
		}
	})
}

func BenchmarkStream(b *testing.B) {
	eachPipe(b, func(b *testing.B, c pipe) {
		lt.Run(b, func(p *proc.Proc) {
			lt.Start(b, p, proc.Func(func(p *proc.Proc) (err error) {
				for i := 0; i < b.N && err == nil; i++ {
					err = c.Send(p, i)
				}
				return err
			}))
			for range b.N {
				_, err := c.Recv(p)
				lt.OK(b, err)
			}
		})
	})
}
