//go:build unix && !linux

package xproc

import (
	"net"
	"os"
	"syscall"
)

const (
	descriptorDir = "/dev/fd"
	sockCloexec   = 0
)

// dieWithParent leaves it to the child to see its connection end.
func dieWithParent(*syscall.SysProcAttr) {}

// connOf closes fd, for a copy that is close-on-exec.
func connOf(fd int) (net.Conn, error) {
	f := os.NewFile(uintptr(fd), "xproc")
	defer f.Close()
	return net.FileConn(f)
}
