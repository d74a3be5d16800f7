//go:build !race || xtcworkers

package core

const goroutinePerProc = false
