//go:build unix

package xproc_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// wrapped runs the test binary, as "$0", from a shell script.
func wrapped(role, script string) func() *exec.Cmd {
	return func() *exec.Cmd {
		inner := again(role)
		cmd := exec.Command("sh", "-c", script, inner.Path)
		cmd.Env, cmd.Stderr = inner.Env, inner.Stderr
		return cmd
	}
}

func reaped(t *testing.T, pid int) {
	t.Helper()
	lt.Is(t, syscall.Kill(pid, 0), syscall.ESRCH) // a zombie would still take it
}

func TestSignals(t *testing.T) {
	run(t, func(p *proc.Proc) {
		for signal, code := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: -1, syscall.SIGABRT: 2} {
			pid := pidOf(t, p, watch(t, p, worker.Spec(nobody, quiet)))
			lt.OK(t, syscall.Kill(pid, signal))
			e := as[*xproc.ExitError](t, down(t, p))
			lt.Equal(t, e.Signal, os.Signal(signal))
			lt.Equal(t, e.Code, code)
			lt.Equal(t, errors.Is(e, xtc.ErrKilled), false)
			reaped(t, pid)
		}
		// Signal 11 is not exit status 11.
		watch(t, p, xproc.Port{Command: wrapped("", "ulimit -c 0; kill -SEGV $$")})
		e := as[*xproc.ExitError](t, down(t, p))
		lt.Equal(t, e.Signal, os.Signal(syscall.SIGSEGV))
		lt.Equal(t, e.Code, -1)
	})
}

func TestFrozenChildIsKilled(t *testing.T) {
	run(t, func(p *proc.Proc) {
		c := quiet
		c.Timeout = 2 * time.Second // a healthy child on a loaded machine must meet it
		w := watch(t, p, worker.Spec(p.Self(), c))
		pid := pidOf(t, p, w)
		answer := do.Go(p, w, "hang")
		lt.Equal(t, lt.Recv[string](t, p), "hanging")
		lt.OK(t, syscall.Kill(pid, syscall.SIGSTOP))
		_, err := answer.Wait(p)
		lt.Is(t, as[*proc.ExitError](t, err).Reason, xtc.ErrNodeDown, xtc.ErrTimeout)
		reaped(t, pid)
	})
}

func TestChildThatSpeaksOtherwise(t *testing.T) {
	run(t, func(p *proc.Proc) {
		says := func(bytes string) error {
			_, err := worker.Spec(nobody, xproc.Config{Command: wrapped("", "head -c 1 <&3 >/dev/null; printf '"+bytes+"' >&4")}).Start(p)
			return err
		}
		lt.Is(t, says(`\0\0\0\13{"xproc":2}`), node.ErrRefused)
		lt.Is(t, says(`\0\0\0\2no`), node.ErrProtocol)
		lt.Is(t, says(`hello`), xtc.ErrTooLarge)
	})
}

func TestAMarkerThatNamesNoPipesIsRefused(t *testing.T) {
	t.Parallel()
	null, err := os.Open(os.DevNull)
	lt.OK(t, err)
	defer null.Close()
	for _, where := range []string{"3", "0,1", "3,4"} {
		var stderr record
		cmd := again("")
		cmd.Env, cmd.Stderr, cmd.ExtraFiles = append(cmd.Env, "XTC_CHILD="+where), &stderr, []*os.File{null, null}
		contains(t, finish(cmd), "exit status 1")
		contains(t, &stderr, "names no connection to a parent")
	}
}

func TestWhatAChildLeavesBehindDelaysNoExit(t *testing.T) {
	run(t, func(p *proc.Proc) {
		// In another's process group, what the child starts outlives it.
		leader := exec.Command("sleep", "100")
		leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		lt.OK(t, leader.Start())
		defer func() {
			lt.OK(t, syscall.Kill(-leader.Process.Pid, syscall.SIGKILL))
			_ = leader.Wait()
		}()
		leaving := func(script string) func() *exec.Cmd {
			return func() *exec.Cmd {
				cmd := wrapped("", "sleep 100 & "+script)()
				cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
				return cmd
			}
		}
		port := watch(t, p, xproc.Port{Command: leaving(`printf '\0\0\0\1x'; echo oops >&2; exit 3`)})
		lt.Equal(t, frameFrom(t, p, port), "x")
		e := as[*xproc.ExitError](t, down(t, p))
		lt.Equal(t, e.Stderr, "oops\n")

		_, err := script.Spec("exit", xproc.Config{Timeout: time.Hour, Command: leaving(`exec "$0"`)}).Start(p)
		e = as[*xproc.ExitError](t, err)
		lt.Equal(t, e.Code, 11)
	})
}

func TestProcessGroupEndsWithTheChild(t *testing.T) {
	for _, exit := range []string{"exit 0", "exit 3", "kill -9 $$"} {
		r, w, err := os.Pipe()
		lt.OK(t, err)
		defer r.Close()
		runAlone(t, func(p *proc.Proc) {
			watch(t, p, xproc.Port{Command: func() *exec.Cmd {
				cmd := wrapped("", "sleep 100 & "+exit)()
				cmd.ExtraFiles = []*os.File{w}
				return cmd
			}})
			_ = down(t, p)
		})
		lt.OK(t, w.Close())
		lt.OK(t, r.SetReadDeadline(time.Now().Add(lt.Patience)))
		_, err = r.Read(make([]byte, 1)) // it ends once sleep no longer has the pipe
		lt.Is(t, err, io.EOF)
	}
}

// probe prints the open descriptors from 3 to 9, and any marker.
const probe = `for fd in 3 4 5 6 7 8 9; do (: <&$fd) 2>/dev/null && printf "$fd "; done; printf "$XTC_CHILD."`

func init() {
	// The descriptors of ExtraFiles are not close-on-exec.
	roles["has strays"] = func() {
		serveEntries()
		must(proc.Run(context.Background(), func(p *proc.Proc) error {
			w, err := worker.Spec(nobody, xproc.Config{}).Start(p)
			must(err)
			theirs, err := do.Call(p, w, "sh "+probe)
			must(err)
			ours, err := act(p, nobody, "sh "+probe)
			must(err)
			_, _, err = p.StartMonitor(xproc.Port{Command: wrapped("", "("+probe+") >&2; exit 1")})
			must(err)
			d, err := proc.RecvAs[proc.Down](p, xtc.Forever)
			port, _ := errors.AsType[*xproc.ExitError](d.Reason)
			fmt.Print("parent ", ours, " child ", theirs, " port ", port.Stderr)
			return err
		}))
	}
	roles["dies"] = func() {
		serveEntries()
		must(proc.Run(context.Background(), func(p *proc.Proc) error {
			// Under a shell a child gets no signal from Linux, and has only its pipe to go by.
			for _, c := range []xproc.Config{{}, {Command: wrapped("", `"$0"; :`)}} {
				w, err := worker.Spec(p.Self(), c).Start(p)
				must(err)
				must(do.Cast(p, w, "hang"))
				_, err = proc.RecvAs[string](p, xtc.Forever)
				must(err)
			}
			role := "cat"
			if testenv.Linux { // elsewhere a port has only the end of its input to go by
				role = "deaf"
			}
			_, err := xproc.Port{Command: func() *exec.Cmd {
				cmd := again(role)
				cmd.ExtraFiles = []*os.File{os.Stdout}
				return cmd
			}}.Start(p)
			must(err)
			if role == "deaf" { // or its one write could kill it, once the parent has gone
				m, err := p.Recv()
				must(err)
				m.Release()
			}
			fmt.Println("ready")
			return p.Sleep(lt.Patience)
		}))
	}
}

func TestNoStrayDescriptors(t *testing.T) {
	t.Parallel()
	null, err := os.Open(os.DevNull)
	lt.OK(t, err)
	defer null.Close()
	cmd := again("has strays")
	cmd.ExtraFiles = []*os.File{null, nil, null, nil, nil, nil, null}
	var out record
	cmd.Stdout = &out
	lt.OK(t, finish(cmd))
	lt.Equal(t, out.String(), "parent 3 5 9 . child . port .")
}

// Every child holds the pipe, so it ends when the last of them has.
func TestChildrenExitWhenTheParentIsKilled(t *testing.T) {
	t.Parallel()
	r, w, err := os.Pipe()
	lt.OK(t, err)
	defer r.Close()
	lt.OK(t, r.SetReadDeadline(time.Now().Add(lt.Patience)))
	parent := again("dies")
	parent.Stdout = w
	lt.OK(t, errors.Join(parent.Start(), w.Close()))
	_, err = bufio.NewReader(r).ReadString('\n')
	lt.OK(t, errors.Join(err, parent.Process.Kill()))
	contains(t, parent.Wait(), "killed")
	_, err = io.ReadAll(r)
	lt.OK(t, err)
}

func TestChildOutlivesThreads(t *testing.T) {
	run(t, func(p *proc.Proc) {
		w := lt.Start(t, p, worker.Spec(nobody, quiet))
		var all, locked sync.WaitGroup
		locked.Add(100)
		for range 100 { // takes every idle thread, and ends it
			all.Go(func() { runtime.LockOSThread(); locked.Done(); locked.Wait() })
		}
		all.Wait()
		lt.OK(t, p.Sleep(50*time.Millisecond))
		pidOf(t, p, w)
	})
}
