//go:build unix && !linux

package xproc

import (
	"net"
	"os"
	"syscall"
)

const descriptorDir = "/dev/fd"

func duplex(r, w *os.File) net.Conn { return pipes{r, w} }

// dieWithParent leaves it to the child to see its connection end.
func dieWithParent(*syscall.SysProcAttr) {}
