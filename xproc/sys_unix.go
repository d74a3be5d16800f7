//go:build unix

package xproc

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// firstExtra is the descriptor of a command's ExtraFiles[0].
const firstExtra = 3

// passPipes makes a connection to cmd. The child finds its end by where, and the caller
// closes theirs once cmd has started. A socket pair would be slower: each read of it wakes
// the writer's poller, to say that there is room.
func passPipes(cmd *exec.Cmd) (ours net.Conn, where string, theirs []*os.File, err error) {
	ourR, ourW, r, w, err := twoPipes()
	if err != nil {
		return nil, "", nil, err
	}
	return duplex(ourR, ourW), fmt.Sprintf("%d,%d", addFile(cmd, r), addFile(cmd, w)), []*os.File{r, w}, nil
}

// addFile returns the descriptor that f will have in cmd.
func addFile(cmd *exec.Cmd, f *os.File) int {
	cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), f)
	return firstExtra + len(cmd.ExtraFiles) - 1
}

// openPipes is the child's side of passPipes.
func openPipes(where string) (net.Conn, error) {
	var r, w int
	if _, err := fmt.Sscanf(where, "%d,%d", &r, &w); err != nil {
		return nil, err
	}
	for _, fd := range []int{r, w} {
		var st unix.Stat_t
		if fd < firstExtra || unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO {
			return nil, fmt.Errorf("descriptor %d is not a pipe", fd)
		}
		unix.CloseOnExec(fd)
		if err := unix.SetNonblock(fd, true); err != nil { // which puts it in Go's poller
			return nil, os.NewSyscallError("fcntl", err)
		}
	}
	return duplex(os.NewFile(uintptr(r), "xproc"), os.NewFile(uintptr(w), "xproc")), nil
}

// isolate gives cmd its own process group, which keeps a terminal's Ctrl-C for the parent
// to handle in order, and has the descriptors that it was not given closed.
func isolate(cmd *exec.Cmd) {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	attr.Setpgid = attr.Setpgid || !attr.Setsid
	dieWithParent(&attr)
	cmd.SysProcAttr = &attr
	// A nil file is closed between fork and exec, which leaves the parent's as they are.
	if n := lastInheritable() + 1 - firstExtra - len(cmd.ExtraFiles); n > 0 {
		cmd.ExtraFiles = slices.Concat(cmd.ExtraFiles, make([]*os.File, n))
	}
}

// lastInheritable returns the highest descriptor without close-on-exec. Go opens none,
// but this program may have inherited some, and C code may have opened some.
func lastInheritable() (last int) {
	probe := func(fd int) {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			last = max(last, fd)
		}
	}
	var names []string
	if dir, err := os.Open(descriptorDir); err == nil {
		names, _ = dir.Readdirnames(-1)
		_ = dir.Close()
	}
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		probe(fd)
	}
	if len(names) <= firstExtra { // that file system is not mounted
		for fd := range 1024 {
			probe(fd)
		}
	}
	return last
}

// kill takes the child's process group too, since the child may be a wrapper.
func kill(cmd *exec.Cmd) {
	if cmd.Process.Signal(syscall.Signal(0)) == nil { // until it is reaped, its number is not reused
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Process.Kill()
	}
}

func signalOf(state *os.ProcessState, crash string) os.Signal {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return status.Signal()
	}
	name, _, _ := strings.Cut(crash, ":")
	if caught := unix.SignalNum(name); caught != 0 {
		return caught
	}
	return nil
}

// An output is a pipe from a child. After end it gives what it holds and then io.EOF,
// even if a process that the child left behind has the other end.
type output struct {
	*os.File
	late int // bytes read since end
}

// maxLate is more than a pipe holds, and stops a stray writer from keeping it going.
const maxLate = 16 << 20

func (o *output) end() { _ = o.SetReadDeadline(time.Unix(1, 0)) }

func (o *output) Read(p []byte) (int, error) {
	n, err := o.File.Read(p)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if raw, err := o.SyscallConn(); err == nil && o.late < maxLate {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), p) }) // it does not block
	}
	if n <= 0 {
		return 0, io.EOF
	}
	o.late += n
	return n, nil
}
