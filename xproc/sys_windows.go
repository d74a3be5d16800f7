package xproc

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// passPipes makes a connection to cmd. The child finds its end by where, and the caller
// closes theirs once cmd has started. Go passes on only the handles that it is told to.
func passPipes(cmd *exec.Cmd) (ours net.Conn, where string, theirs []*os.File, err error) {
	ourR, ourW, r, w, err := twoPipes()
	if err != nil {
		return nil, "", nil, err
	}
	if err := errors.Join(setInherit(r.Fd(), true), setInherit(w.Fd(), true)); err != nil {
		closeAll(ourR, ourW, r, w)
		return nil, "", nil, err
	}
	attr := ownAttr(cmd)
	attr.AdditionalInheritedHandles = append(slices.Clip(attr.AdditionalInheritedHandles), syscall.Handle(r.Fd()), syscall.Handle(w.Fd()))
	return pipes{ourR, ourW}, fmt.Sprintf("%d,%d", r.Fd(), w.Fd()), []*os.File{r, w}, nil
}

// openPipes is the child's side of passPipes.
func openPipes(where string) (net.Conn, error) {
	var r, w uintptr
	if _, err := fmt.Sscanf(where, "%d,%d", &r, &w); err != nil {
		return nil, err
	}
	if err := errors.Join(setInherit(r, false), setInherit(w, false)); err != nil {
		return nil, err
	}
	return pipes{os.NewFile(r, "xproc"), os.NewFile(w, "xproc")}, nil
}

func setInherit(handle uintptr, on bool) error {
	var flags uint32
	if on {
		flags = windows.HANDLE_FLAG_INHERIT
	}
	return windows.SetHandleInformation(windows.Handle(handle), windows.HANDLE_FLAG_INHERIT, flags)
}

// ownAttr returns cmd's attributes, as a copy that no other command has.
func ownAttr(cmd *exec.Cmd) *syscall.SysProcAttr {
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	cmd.SysProcAttr = &attr
	return &attr
}

// isolate keeps a console's Ctrl-C for the parent to handle in order.
func isolate(cmd *exec.Cmd) { ownAttr(cmd).CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP }

func executable() (string, error) { return os.Executable() }

func kill(cmd *exec.Cmd) { _ = cmd.Process.Kill() }

func reap(cmd *exec.Cmd) { _ = cmd.Wait() } // ProcessState says more

func signalOf(*os.ProcessState, string) os.Signal { return nil }

// An output is a pipe from a child. After end it gives what it holds and then io.EOF,
// even if a process that the child left behind has the other end. These pipes have no
// deadlines, so a read that goes on waiting is taken for the end.
type output struct {
	*os.File
	turns atomic.Uint64 // odd during a read
	done  atomic.Bool
}

func (o *output) end() {
	seen := o.turns.Load()
	time.AfterFunc(exitWait/4, func() {
		switch {
		case o.done.Load():
		case seen%2 == 1 && o.turns.Load() == seen:
			_ = o.Close()
		default:
			o.end()
		}
	})
}

func (o *output) Read(p []byte) (int, error) {
	o.turns.Add(1)
	defer o.turns.Add(1)
	n, err := o.File.Read(p)
	if err != nil {
		o.done.Store(true)
		err = io.EOF
	}
	return n, err
}

func (o *output) Close() error {
	o.done.Store(true)
	return o.File.Close()
}
