//go:build !race || xtcworkers

package core

const GoroutinePerProc = false
