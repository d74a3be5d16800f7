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

// runInline carries out r's next part on the caller's goroutine, if the pool has room.
func (p *pool) runInline(r *request) bool {
	p.mu.Lock()
	room := p.workers < poolSize
	if room {
		p.workers++
	}
	p.mu.Unlock()
	if room {
		if next := p.do(r); next != nil {
			go p.work(next)
		}
	}
	return room
}

func (p *pool) work(r *request) {
	for r != nil {
		r = p.do(r)
	}
}

// do carries out r's next part. It returns the request that takes its place, if any.
func (p *pool) do(r *request) (next *request) {
	if r.Op.isSync() {
		r.advance(0, r.File.store.(osFile).sync(r.Op))
	} else {
		r.advance(r.transfer())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if next = p.queue.Pop(); next == nil {
		p.workers--
	}
	return next
}
