//go:build gc && amd64

package buf

// Prefetch starts to bring c and its first inline bytes into this core's cache,
// for writing. It accepts nil.
//
//go:noescape
func Prefetch(c *Cell)
