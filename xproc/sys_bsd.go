//go:build unix && !linux

package xproc

import (
	"net"
	"os"
	"os/exec"
	"syscall"
)

const descriptorDir = "/dev/fd"

func executable() (string, error) { return os.Executable() }

func duplex(r, w *os.File) net.Conn { return pipes{r, w} }

// dieWithParent leaves it to the child to see its connection end.
func dieWithParent(*syscall.SysProcAttr) {}

// reap waits for cmd, and kills what it leaves in its process group, whose number is not
// reused while it has a member.
func reap(cmd *exec.Cmd) {
	_ = cmd.Wait() // ProcessState says more
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
}
