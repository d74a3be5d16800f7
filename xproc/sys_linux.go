package xproc

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const descriptorDir = "/proc/self/fd"

// executable names this very program, even after its file has been replaced.
func executable() (string, error) {
	const running = "/proc/self/exe"
	path, err := os.Executable()
	if ours, missing := os.Stat(running); missing == nil {
		if named, _ := os.Stat(path); !os.SameFile(ours, named) {
			return running, nil
		}
	}
	return path, err
}

// dieWithParent covers a child that is frozen, or that does not watch its connection.
func dieWithParent(attr *syscall.SysProcAttr) {
	if attr.Pdeathsig == 0 {
		attr.Pdeathsig = syscall.SIGKILL
	}
}

// reap waits for cmd, and kills what it leaves in its process group. The kill comes before
// the reaping, while the group's number can be nobody else's.
func reap(cmd *exec.Cmd) {
	var err error = unix.EINTR
	for err == unix.EINTR {
		err = unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil)
	}
	if err == nil {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
	}
	_ = cmd.Wait() // ProcessState says more
}

// shareRegion makes a region that cmd inherits as the descriptor fd, or else returns zeros. The
// caller closes file once cmd has started. Pages cost nothing until they are used.
func shareRegion(cmd *exec.Cmd) (region []byte, fd int, file *os.File) {
	ours, err := unix.MemfdCreate("xproc", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, 0, nil
	}
	file = os.NewFile(uintptr(ours), "xproc")
	if err = file.Truncate(regionSize); err == nil { // a region that shrank would crash its reader
		_, err = unix.FcntlInt(uintptr(ours), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err == nil {
		region = mapRegion(ours)
	}
	if region == nil {
		return nil, 0, file
	}
	return region, addFile(cmd, file), file
}

// mapInherited is the child's side of shareRegion. It closes fd, and may return nil.
func mapInherited(fd int) []byte {
	if fd < firstExtra {
		return nil
	}
	defer unix.Close(fd)
	return mapRegion(fd)
}

func mapRegion(fd int) []byte {
	region, _ := unix.Mmap(fd, 0, regionSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return region
}

func unmap(region []byte) { _ = unix.Munmap(region) }
