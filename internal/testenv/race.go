//go:build race

package testenv

// Race reports whether the race detector is on. It makes sync.Pool drop items
// and goroutines dear, so tests do not count allocations and scale down.
const Race = true
