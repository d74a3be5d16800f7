//go:build xtccheck

package buf

import (
	"bytes"
	"fmt"
	"sync"
)

// poison fills released memory. Read as a length or a pointer it is absurd.
const poison = 0xdb

// checks are what a cell remembers in a checked build.
type checks struct {
	mu       sync.Mutex
	events   [8]event // by generation
	poisoned bool
	freed    Site
}

type event struct {
	gen  uint64
	verb string
	site Site
}

func (h *checks) consumed(gen uint64, verb string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events[gen%uint64(len(h.events))] = event{gen, verb, here()}
}

// staleReason finishes the panic about a stale handle.
func (h *checks) staleReason(gen uint64) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e := h.events[gen%uint64(len(h.events))]; e.gen == gen && e.verb != "" {
		return fmt.Sprintf("%s at %v", e.verb, e.site)
	}
	return "moved or released, and whose memory has had several owners since"
}

func (h *checks) poison(mem []byte) {
	h.poisoned, h.freed = true, here()
	for n := copy(mem, []byte{poison}); n < len(mem); {
		n += copy(mem[n:], mem[:n])
	}
}

func (h *checks) verify(mem []byte) {
	if h.poisoned && bytes.Count(mem, []byte{poison}) != len(mem) {
		panic(fmt.Sprintf("xtc: write through a slice of a Buf that was released at %v", h.freed))
	}
	h.poisoned = false
}

const checked = true
