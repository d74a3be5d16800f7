//go:build unix && !linux

package xproc

import "syscall"

const (
	descriptorDir = "/dev/fd"
	sockCloexec   = 0
)

// dieWithParent leaves it to the child to see its connection end.
func dieWithParent(*syscall.SysProcAttr) {}
