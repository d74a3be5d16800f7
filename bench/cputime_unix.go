//go:build unix

package main

import (
	"syscall"
	"time"
)

// cpuTime returns the user and system time of this OS process.
func cpuTime() (time.Duration, error) {
	var u syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), err
}
