//go:build linux && !race

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

// missing skips, unless CI has promised that root has all that is needed.
func missing(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("XTC_REQUIRE_TOOLS") == "1" && os.Geteuid() == 0 {
		t.Fatal("needs", what)
	}
	t.Skip("needs", what)
}

// A netns is a network namespace that has no name, and is held by one thread. It goes
// with that thread, and so with the test, however that ends.
type netns struct {
	t    *testing.T
	tid  int
	work chan func()
}

func newNetns(t *testing.T) *netns {
	ns, made := &netns{t: t, work: make(chan func())}, make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with this goroutine
		ns.tid = syscall.Gettid()
		err := syscall.Unshare(syscall.CLONE_NEWNET)
		if made <- err; err == nil {
			for f := range ns.work {
				f()
			}
		}
	}()
	if err := <-made; errors.Is(err, os.ErrPermission) {
		missing(t, "the right to make network namespaces")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { close(ns.work) })
	return ns
}

func (ns *netns) do(f func()) {
	done := make(chan struct{})
	ns.work <- func() {
		defer close(done)
		f()
	}
	<-done
}

// script gives a program its standard input.
func (ns *netns) script(input string, program string, args ...string) {
	ns.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	var out []byte
	var err error
	if ns.do(func() { out, err = cmd.CombinedOutput() }); err != nil {
		ns.t.Fatalf("%s: %v: %s\n%s", program, err, out, input)
	}
}

func (ns *netns) ip(format string, args ...any) {
	ns.script(fmt.Sprintf(format, args...), "ip", "-batch", "-")
}

// cut drops all that goes to or comes from hosts.
func (ns *netns) cut(hosts ...string) {
	ns.script(fmt.Sprintf(`table ip cut {
		chain in { type filter hook input priority 0; ip saddr { %[1]s } drop; }
		chain out { type filter hook postrouting priority 0; ip daddr { %[1]s } drop; }
	}`, strings.Join(hosts, ", ")), "nft", "-f", "-")
}

func (ns *netns) heal() { ns.script("delete table ip cut", "nft", "-f", "-") }

// start runs cmd in the namespace until the test ends.
func (ns *netns) start(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	var err error
	if ns.do(func() { err = cmd.Start() }); err != nil {
		ns.t.Fatal(err)
	}
	ns.t.Cleanup(func() { kill(cmd) })
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// The main thread cannot end, so it must never be the one that holds a namespace.
func init() { runtime.LockOSThread() }
