package xproc

import "syscall"

const (
	descriptorDir = "/proc/self/fd"
	sockCloexec   = syscall.SOCK_CLOEXEC
)

// dieWithParent covers a child that is frozen, or that does not watch its connection.
func dieWithParent(attr *syscall.SysProcAttr) {
	if attr.Pdeathsig == 0 {
		attr.Pdeathsig = syscall.SIGKILL
	}
}
