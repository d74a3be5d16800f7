//go:build gc && !go1.28 && (amd64 || arm64) && !xtcportable

package gid

import _ "unsafe" // for go:linkname

// getg returns the calling goroutine's descriptor.
func getg() *words

// The runtime has promised to keep these two: see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Core returns the number of the core (Go's P) that the caller was on a moment ago.
func Core() int {
	n := procPin()
	procUnpin()
	return n
}
