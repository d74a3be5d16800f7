package uring

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, c Config) *Ring {
	r, err := New(c)
	if errors.Is(err, errors.ErrUnsupported) && os.Getenv("XTC_REQUIRE_TOOLS") != "1" {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func pair(t testing.TB) [2]int {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(unix.Close(fds[0]), unix.Close(fds[1]))) })
	return fds
}

func start(t testing.TB, r *Ring, op *Op) <-chan Completion {
	results := make(chan Completion, 16)
	op.Done = func(c Completion) { results <- c }
	if err := r.Submit(op); err != nil {
		t.Error(err)
	}
	return results
}

func expect(t testing.TB, results <-chan Completion, n int, err error) Completion {
	t.Helper()
	c := <-results
	if gotN, got := c.Result(); gotN != n || got != err {
		t.Fatalf("got %d, %v; want %d, %v", gotN, got, n, err)
	}
	return c
}

func put(t testing.TB, fd int, s string) {
	_, err := unix.Write(fd, []byte(s))
	must(t, err)
}

func TestLayout(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(params{}), unsafe.Sizeof(sqe{}), unsafe.Sizeof(cqe{}), unsafe.Sizeof(bufRingArg{}), unsafe.Sizeof(provided{})}
	if got != [...]uintptr{120, 64, 16, 40, providedSize} {
		t.Fatal(got)
	}
}

func TestFile(t *testing.T) {
	r := open(t, Config{Allow: []Code{Writev, Read, ReadFixed, Fsync}})
	f, err := os.Create(filepath.Join(t.TempDir(), "f"))
	must(t, err)
	defer f.Close()
	fd, plain, fixed := int(f.Fd()), make([]byte, 8), make([]byte, 8)
	expect(t, start(t, r, &Op{Code: Writev, FD: fd, Off: 1, Vec: [][]byte{[]byte("ab"), nil, []byte("cd")}}), 4, nil)
	expect(t, start(t, r, &Op{Code: Fsync, FD: fd, Flags: Datasync}), 0, nil)
	expect(t, start(t, r, &Op{Code: Write, FD: fd, Buf: plain}), 0, unix.EACCES)
	expect(t, start(t, r, &Op{Code: Read, FD: fd, Off: 2, Buf: plain}), 3, nil)
	must(t, r.RegisterBuffers([][]byte{plain, fixed}))
	expect(t, start(t, r, &Op{Code: ReadFixed, FD: fd, Off: 1, Buf: fixed[4:], Index: 1}), 4, nil)
	must(t, r.UnregisterBuffers())
	expect(t, start(t, r, &Op{Code: ReadFixed, FD: fd, Buf: fixed, Index: 1}), 0, unix.EFAULT)
	if string(plain[:3]) != "bcd" || string(fixed[4:]) != "abcd" {
		t.Fatalf("read %q and %q", plain, fixed)
	}
	if _, err := New(Config{Allow: []Code{255}}); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatal("an unknown operation gave", err)
	}
}

func TestFullQueuesLoseNothing(t *testing.T) {
	r := open(t, Config{Entries: 2})
	gate := make(chan struct{})
	counts := make([]int, 2000)
	var all sync.WaitGroup
	all.Add(len(counts))
	for i := range counts {
		go func() {
			if err := r.Submit(&Op{Done: func(Completion) { <-gate; counts[i]++; all.Done() }}); err != nil {
				t.Error(err)
			}
		}()
	}
	for r.q.sqFlags.Load()&sqOverflow == 0 {
		runtime.Gosched()
	}
	close(gate)
	all.Wait()
	must(t, r.Close())
	for i, n := range counts {
		if n != 1 {
			t.Fatalf("operation %d completed %d times", i, n)
		}
	}
}

func TestOpOutlivesThreadAndReferences(t *testing.T) {
	r, fds := open(t, Config{}), pair(t)
	var memory weak.Pointer[[64]byte]
	var tid int
	started := make(chan (<-chan Completion))
	go func() {
		runtime.LockOSThread() // and so the thread ends
		buf := new([64]byte)
		memory, tid = weak.Make(buf), unix.Gettid()
		started <- start(t, r, &Op{Code: Recv, FD: fds[0], Buf: buf[:]})
	}()
	results := <-started
	for tid != os.Getpid() && unix.Tgkill(os.Getpid(), tid, 0) == nil {
		time.Sleep(time.Millisecond)
	}
	runtime.GC()
	buf := memory.Value()
	if buf == nil {
		t.Fatal("the buffer was collected")
	}
	put(t, fds[1], "late")
	expect(t, results, 4, nil)
	if string(buf[:4]) != "late" {
		t.Fatalf("read %q", buf)
	}
}

func TestCancelAndClose(t *testing.T) {
	r, fds := open(t, Config{Entries: 4, Allow: []Code{Recv}}), pair(t)
	op := &Op{Code: Recv, FD: fds[0], Buf: make([]byte, 1)}
	for range 100 {
		results := start(t, r, op)
		r.Cancel(op)
		expect(t, results, 0, unix.ECANCELED)
		r.Cancel(op)
	}
	var ended atomic.Int32
	for range 100 {
		must(t, r.Submit(&Op{Code: Recv, FD: fds[0], Buf: op.Buf, Done: func(Completion) { ended.Add(1) }}))
	}
	must(t, r.Close())
	if ended.Load() != 100 {
		t.Fatalf("Close returned after %d completions", ended.Load())
	}
	_, err := r.NewBufRing(1)
	for _, err := range []error{err, r.Submit(op), r.UnregisterBuffers()} {
		if err != ErrClosed {
			t.Error("after Close:", err)
		}
	}
}

func TestMultishot(t *testing.T) {
	r, fds := open(t, Config{Allow: []Code{Recv, SendZC}}), pair(t)
	group, err := r.NewBufRing(2)
	must(t, err)
	bufs := [][]byte{make([]byte, 2), make([]byte, 2)}
	op := &Op{Code: Recv, FD: fds[0], Group: group, Mode: Multishot}
	put(t, fds[1], "aabbccdde")
	var got []byte
	for range 2 {
		group.Add(1, bufs[1])
		group.Add(0, bufs[0])
		results := start(t, r, op)
		for range 2 {
			c := expect(t, results, 2, nil)
			id, ok := c.Buffer()
			if !ok || !c.More() {
				t.Fatalf("%+v", c)
			}
			got = append(got, bufs[id]...)
		}
		if expect(t, results, 0, unix.ENOBUFS).More() {
			t.Fatal("still armed")
		}
	}
	must(t, group.Close())
	if string(got) != "aabbccdd" {
		t.Fatalf("read %q", got)
	}
}

func TestSendZCCompletesTwice(t *testing.T) {
	r := open(t, Config{Allow: []Code{SendZC}})
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer l.Close()
	c, err := net.Dial("tcp", l.Addr().String())
	must(t, err)
	defer c.Close()
	peer, err := l.AcceptTCP()
	must(t, err)
	defer peer.Close()
	f, err := c.(*net.TCPConn).File() // peer may be Multipath TCP, which refuses
	must(t, err)
	defer f.Close()
	sent, got := bytes.Repeat([]byte("z"), 4096), make([]byte, 4096)
	results := start(t, r, &Op{Code: SendZC, FD: int(f.Fd()), Buf: sent, Mode: ReportUsage})
	first := expect(t, results, len(sent), nil)
	_, err = io.ReadFull(peer, got)
	must(t, err)
	second := expect(t, results, 0, nil)
	if !first.More() || first.Copied() || second.More() || !second.Copied() || !bytes.Equal(got, sent) {
		t.Fatalf("%+v, then %+v", first, second)
	}
}

// A container's filter is imitated on one thread, which ends with the test.
func TestForbidden(t *testing.T) {
	for _, call := range []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_REGISTER, unix.SYS_IO_URING_ENTER} {
		t.Run("", func(t *testing.T) {
			runtime.LockOSThread()
			filter := []unix.SockFilter{
				{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
				{Code: unix.BPF_JMP | unix.BPF_JEQ, K: call, Jf: 1},
				{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
				{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
			}
			must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
			prog := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
			if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&prog))); errno != 0 {
				t.Skip("seccomp:", errno)
			}
			if _, err := New(Config{}); !errors.Is(err, errors.ErrUnsupported) {
				t.Fatal(err)
			}
		})
	}
}
