package aio

import (
	"maps"
	"slices"
	"sync"
	"weak"

	"github.com/goxtc/goxtc/internal/core"
)

// An engine carries out requests. For each submit it calls advance once, from another
// goroutine, when the kernel has let go of the request's memory.
type engine interface{ submit(r *request) }

// A loopFiles is what the files of one loop share.
type loopFiles struct {
	pool pool

	mu     sync.Mutex
	ring   *ring                        // made at first need
	files  map[weak.Pointer[File]]*File // nil for one that the collector may close
	refs   int                          // files, from the start of Open, and the loop
	closed bool                         // the loop has ended
}

// loopFilesOf returns those of l, or new ones if l is nil. The caller must call leave.
func loopFilesOf(l *core.Loop) (*loopFiles, error) {
	if l == nil {
		return &loopFiles{files: map[weak.Pointer[File]]*File{}, refs: 1}, nil
	}
	h, err := core.Local(l, func() (*loopFiles, error) { return &loopFiles{files: map[weak.Pointer[File]]*File{}, refs: 1}, nil })
	if err == nil {
		h.mu.Lock()
		h.refs++
		h.mu.Unlock()
	}
	return h, err
}

func (h *loopFiles) sharedRing() (r *ring, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ring == nil {
		h.ring, err = newRing(nil)
	}
	return h.ring, err
}

// add reports false if the loop has ended. Unless keep is set, h does not keep f alive.
func (h *loopFiles) add(f *File, keep bool) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	ref := weak.Make(f)
	if h.files[ref] = nil; keep {
		h.files[ref] = f
	}
	return !h.closed
}

// leave ends the rings that nothing needs once f, whose engine is e, has gone. For the loop
// itself both are zero.
func (h *loopFiles) leave(f weak.Pointer[File], e engine) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if own, ok := e.(*ring); ok && own != h.ring {
		own.close()
	}
	delete(h.files, f)
	if h.refs--; h.refs == 0 && h.ring != nil {
		h.ring.close()
		h.ring = nil
	}
}

// Close is called when the loop has ended.
func (h *loopFiles) Close() {
	h.mu.Lock()
	h.closed = true
	files := slices.Collect(maps.Keys(h.files))
	h.mu.Unlock()
	for _, ref := range files {
		if f := ref.Value(); f != nil {
			_ = f.close() // there is nobody left to tell
		}
	}
	h.leave(weak.Pointer[File]{}, nil)
}
