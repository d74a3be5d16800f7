//go:build gc && !go1.28 && (amd64 || arm64) && !xtcportable

package gid

import (
	_ "unsafe" // for go:linkname

	"github.com/petermattis/goid"
)

// ID returns the calling goroutine's id, which is never zero or reused.
func ID() int64 { return goid.Get() }

// getg returns the calling goroutine's descriptor.
func getg() *words

// The runtime has promised to keep these two: see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Pin keeps the caller on its core, whose number it returns, until Unpin. It must not block
// meanwhile.
func Pin() int { return procPin() }

// Unpin undoes Pin.
func Unpin() { procUnpin() }

// CanPin says whether Pin works on this build.
const CanPin = true

// Core returns the number of the core (Go's P) that the caller was on a moment ago.
func Core() int {
	n := procPin()
	procUnpin()
	return n
}
