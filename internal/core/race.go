//go:build race && !xtcworkers

package core

// Workers order the memory accesses of the handlers that they run, which hides
// races between them. So under the race detector each process has a goroutine,
// unless the build tag xtcworkers asks to test the workers themselves.
const GoroutinePerProc = true
