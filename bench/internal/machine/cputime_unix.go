//go:build unix

package machine

import (
	"syscall"
	"time"
)

// CPUTime returns the user and system time of this OS process.
func CPUTime() (time.Duration, error) {
	var u syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), err
}
