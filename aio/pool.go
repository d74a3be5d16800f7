package aio

import (
	"sync"

	"github.com/goxtc/goxtc/internal/list"
)

// poolSize bounds the threads that a loop's files can tie up.
const poolSize = 64

// A pool is the engine of blocking calls. It has goroutines only while it has work.
type pool struct {
	mu      sync.Mutex
	workers int
	queue   list.List[request] // bounded by the files' depths and the callers that wait
}

func (p *pool) submit(r *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers == poolSize {
		p.queue.Push(&r.node, r)
		return
	}
	p.workers++
	go p.work(r)
}

func (p *pool) work(r *request) {
	for r != nil {
		if r.Op.isSync() {
			r.advance(0, r.File.store.(osFile).sync(r.Op))
		} else {
			r.advance(r.transfer())
		}
		p.mu.Lock()
		if r = p.queue.Pop(); r == nil {
			p.workers--
		}
		p.mu.Unlock()
	}
}
