//go:build !gc || !amd64

package buf

// Prefetch does nothing on this architecture.
func Prefetch(*Cell) {}
