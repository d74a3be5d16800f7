package cases

import (
	"sync"

	"github.com/goxtc/goxtc/proc"
)

func drain(p *proc.Proc) { p.Recv() }

func receives(p *proc.Proc, wg *sync.WaitGroup) {
	p.Recv()
	drain(p)
	func() { p.Recv() }()
	go p.Recv() // want `Recv receives on a goroutine that is not the process's own`
	go drain(p) // want `drain receives`
	go func() {
		_ = p.Send(p.Self(), nil)
		p.RecvTimeout(0)       // want `RecvTimeout receives`
		proc.RecvAs[int](p, 0) // want `RecvAs receives`
		proc.Spawn(p, func(p *proc.Proc) error {
			_, err := p.Recv()
			return err
		})
	}()
	go func(q *proc.Proc) {
		q.RecvMatch(q, nil) // want `RecvMatch receives`
	}(p)
	wg.Go(func() {
		p.Recv() // want `Recv receives`
	})
	proc.Spawn(p, func(child *proc.Proc) error {
		child.Recv()
		p.Recv() // want `Recv receives`
		return nil
	})
}
