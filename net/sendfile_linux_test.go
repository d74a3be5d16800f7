package xnet

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// without runs f on a thread of its own, where the given system calls fail with errno.
func without(t *testing.T, errno syscall.Errno, calls []uint32, f func() error) error {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // the call's number
	for _, call := range calls {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	var unable error
	err := <-async(func() error {
		runtime.LockOSThread() // never unlocked, so the thread ends with its filter
		unable = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if _, _, e := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&prog))); e != 0 {
			unable = e
		}
		if unable != nil {
			return nil
		}
		return f()
	})
	if unable != nil {
		t.Skipf("no seccomp: %v", unable)
	}
	return err
}

// movers are the two ways to have the kernel move content to c, on the caller's thread.
var movers = map[string]func(t *testing.T, c *Conn, content []byte) func() (Transfer, error){
	"sendfile": func(t *testing.T, c *Conn, content []byte) func() (Transfer, error) {
		f := fileOf(t, content)
		return func() (Transfer, error) {
			_, err := c.SendFile(context.Background(), f, 0, int64(len(content)))
			return c.SendFileStats(), err
		}
	},
	"splice": func(t *testing.T, c *Conn, content []byte) func() (Transfer, error) {
		client, src := pair(t, "tcp")
		sendAndEnd(client, content)
		return func() (Transfer, error) {
			f := flow{src: src, dst: c}
			err := f.run(context.Background())
			return f.Transfer, err
		}
	},
}

// moveWithout checks what becomes of each mover, on each kind of connection, when calls fail.
func moveWithout(t *testing.T, errno syscall.Errno, calls []uint32, verdict func(t *testing.T, c *Conn, err error) (direct, arrives bool)) {
	content := noise(3<<20 + 1)
	for name, mover := range movers {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, a, b *Conn) {
				move, got := mover(t, a, content), async(func() error { return expectBytes(b, content) })
				var moved Transfer
				err := without(t, errno, calls, func() (err error) { moved, err = move(); return err })
				if direct, arrives := verdict(t, a, err); arrives {
					check(t, err)
					check(t, <-got)
					wantTransfer(t, moved, direct, len(content))
				}
			})
		})
	}
}

// A thread that cannot read cannot have the bytes. The copying path is the control.
func TestFastPathsAvoidUserSpace(t *testing.T) {
	reads := []uint32{unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_READV, unix.SYS_PREADV, unix.SYS_RECVFROM}
	moveWithout(t, syscall.EDOM, reads, func(t *testing.T, c *Conn, err error) (direct, arrives bool) {
		if !c.io.NonBlocking() {
			wantErr(t, err, syscall.EDOM)
		}
		return true, c.io.NonBlocking()
	})
}

func TestFastPathsFallBackWhenRefused(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EINVAL, syscall.ENOSYS} {
		moveWithout(t, errno, []uint32{unix.SYS_SENDFILE, unix.SYS_SPLICE}, func(*testing.T, *Conn, error) (direct, arrives bool) {
			return false, true
		})
	}
}

// This file's size is 0, and since Linux 5.10 it refuses sendfile.
func TestSendFileFrameFromProc(t *testing.T) {
	want, err := os.ReadFile("/proc/self/cmdline")
	check(t, err)
	f, err := os.Open("/proc/self/cmdline")
	check(t, err)
	defer f.Close()
	a, b := pair(t, "tcp")
	check(t, a.SendFileFrame(t.Context(), []byte("+"), f, 1, int64(len(want)-1)))
	wantFrame(t, b, append([]byte("+"), want[1:]...))
	t.Logf("%+v", a.SendFileStats())
}

func TestVanishedPeerRaisesNoSignalAndLeaksNothing(t *testing.T) {
	signals := make(chan os.Signal, 64)
	signal.Notify(signals, syscall.SIGPIPE, syscall.SIGWINCH)
	defer signal.Stop(signals)
	pair(t, "tcp") // Go's poller keeps its descriptors
	content, files := make([]byte, overflow), openFiles(t)
	vanish := func(kind string) {
		for name, mover := range movers {
			t.Run(name+"/"+kind, func(t *testing.T) {
				a, b := pair(t, kind)
				move := mover(t, a, content)
				gone := async(func() error { return errors.Join(expectBytes(b, content[:1]), b.Close()) })
				if _, err := move(); !errors.Is(err, syscall.ECONNRESET) {
					wantErr(t, err, syscall.EPIPE)
				}
				check(t, <-gone)
				_, err := mover(t, a, content[:9])() // a reset is told once, and then the pipe is broken
				wantErr(t, err, syscall.EPIPE)
			})
		}
	}
	vanish("tcp")
	vanish("unix")
	// Signals are delivered lowest first, so this one comes after any SIGPIPE.
	check(t, syscall.Kill(os.Getpid(), syscall.SIGWINCH))
	if s := <-signals; s != syscall.SIGWINCH {
		t.Errorf("got the signal %q", s)
	}
	vanish("wrapped") // package net's own Write raises the signal, which Go ignores
	eventually(t, "descriptors to be closed", func() bool { return openFiles(t) <= files })
}

func TestRelayPassesUrgentData(t *testing.T) {
	client, a := pair(t, "tcp")
	b, server := pair(t, "tcp")
	put(t, client, []byte("before"))
	check(t, rawSocket(t, client).Control(func(fd uintptr) { check(t, syscall.Sendto(int(fd), []byte{0}, syscall.MSG_OOB, nil)) }))
	check(t, <-sendAndEnd(client, []byte("after")))
	check(t, server.CloseWrite(t.Context()))
	r := startRelay(t.Context(), a, b)
	if got, err := io.ReadAll(server); string(got) != "beforeafter" {
		t.Errorf("got %q, %v", got, err)
	}
	check(t, <-r.done)
}

func TestRelayNeedsNoDescriptor(t *testing.T) {
	client, a := pair(t, "tcp")
	b, server := pair(t, "tcp")
	useUpDescriptors(t)
	r := startRelay(t.Context(), a, b)
	check(t, errors.Join(<-sendAndEnd(client, []byte("x")), expectBytes(server, []byte("x")), server.Close(), <-r.done))
	wantErr(t, r.there.Fallback, syscall.EMFILE)
}

func TestIdleConnectionWithLimitsIsSmall(t *testing.T) {
	wantSmallWhenIdle(t, WithIdleTimeout(time.Hour), WithReadTimeout(time.Minute), WithWriteTimeout(time.Minute))
}
