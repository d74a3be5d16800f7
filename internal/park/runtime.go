package park

import "unsafe"

// The runtime has promised to keep these two: see go.dev/issue/67401.

//go:linkname gopark runtime.gopark
func gopark(commit func(g uintptr, arg unsafe.Pointer) bool, arg unsafe.Pointer, reason, traceReason uint8, skip int)

//go:linkname goready runtime.goready
func goready(g uintptr, skip int)

// Sleep is the first half of Wait. See CanSleep.
func (s *Spot) Sleep() { gopark(commit, unsafe.Pointer(s), 0, 0, 1) }

// commit runs on the scheduler's stack once g has stopped, and resumes g at once if
// it reports false. The runtime never moves or frees a g, so a uintptr can hold it.
//
//go:nosplit
func commit(g uintptr, spot unsafe.Pointer) bool {
	return (*Spot)(spot).state.CompareAndSwap(empty, g)
}

// token tells l from any later loan of the same Spot. Lend has put l on the heap, where
// it does not move.
func (l *Loan) token() uintptr { return uintptr(unsafe.Pointer(l)) | 1 }
