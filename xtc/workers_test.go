//go:build !race || xtcworkers

package xtc_test

// workers reports whether handlers run on workers, not on a goroutine each.
const workers = true
