//go:build gc && amd64

package buf

// Prefetch starts to bring c and its first inline bytes into this core's cache,
// for writing. Cells are linked, so without it each would wait for the other core
// in turn.
//
//go:noescape
func Prefetch(c *Cell)
