//go:build gc && (amd64 || arm64)

package gid

// getg returns the calling goroutine's descriptor.
func getg() *words
