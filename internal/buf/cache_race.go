//go:build race

package buf

// The race detector cannot see that a core's cache has one user at a time.

func get(class uint8) *Cell { return unpool(class) }

func put(c *Cell) { repool(c) }
