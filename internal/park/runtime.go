//go:build gc && !go1.28 && (amd64 || arm64) && !xtcportable && !race

package park

import "unsafe"

const canPark = true

// The runtime has promised to keep these two: see go.dev/issue/67401.

//go:linkname gopark runtime.gopark
func gopark(commit func(g uintptr, arg unsafe.Pointer) bool, arg unsafe.Pointer, reason, traceReason uint8, skip int)

//go:linkname goready runtime.goready
func goready(g uintptr, skip int)

// Sleep is Wait, inlined, for a Quick Parker. Clear must follow it.
func (s *Parker) Sleep() { gopark(commit, unsafe.Pointer(s), 0, 0, 1) }

// commit runs on the scheduler's stack once g has stopped, and resumes g at once if
// it reports false. The runtime never moves or frees a g, so a uintptr can hold it.
//
//go:nosplit
func commit(g uintptr, parker unsafe.Pointer) bool {
	return (*Parker)(parker).state.CompareAndSwap(empty, g)
}
