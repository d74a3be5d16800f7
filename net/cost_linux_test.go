package xnet

import (
	"context"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// bareSocket is a client that costs the heap nothing.
func bareSocket(t *testing.T) int {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(t, err)
	return fd
}

func connect(t *testing.T, fd int, ln *Listener) {
	to := &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: ln.Addr().(*net.TCPAddr).Port}
	check(t, syscall.Connect(fd, to))
	_, err := syscall.Write(fd, wire(nil))
	check(t, err)
}

func awaitEcho(t *testing.T, fd int) {
	if n, err := syscall.Read(fd, make([]byte, prefixLen)); n != prefixLen {
		t.Fatalf("read %d bytes, %v", n, err)
	}
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func fileLimit(t *testing.T) (limit syscall.Rlimit) {
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	return limit
}

func openFiles(t *testing.T) int {
	fds, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(fds)
}

func TestIdleConnectionIsSmall(t *testing.T) { wantSmallWhenIdle(t) }

func wantSmallWhenIdle(t *testing.T, opts ...Option) {
	ln := listen(t, "tcp", opts...)
	pid := start(t, proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		if closed, ok := m.Value.(Closed); ok {
			return closed.Conn.Close()
		}
		return echo(p, m)
	}), newLoop(t))
	go func() {
		for c, err := ln.Accept(t.Context()); err == nil; c, err = ln.Accept(t.Context()) {
			if _, err := c.Pump(pid, 1); err != nil {
				c.Close() // the client reports it
			}
		}
	}()
	if each := holdIdle(t, ln); each > 1024 {
		t.Errorf("an idle connection holds %d bytes, over 1 KiB", each)
	}
}

func TestServedConnectionHoldsNoGoroutineAndLeavesNothing(t *testing.T) {
	if testenv.Race {
		t.Skip("under the race detector each process has a goroutine")
	}
	ln := listen(t, "tcp")
	start(t, Server{Listener: ln, Conn: pumped(echo)}, newLoop(t))
	holdIdle(t, ln)
}

// holdIdle opens many connections, uses each once and closes them all. It checks
// goroutines and leaks, and returns the bytes of heap that each held.
func holdIdle(t *testing.T, ln *Listener) int {
	n := 2000
	if testenv.Race {
		n /= 2 // with far fewer, the threads that a busy machine makes Go start would show in each
	}
	n = int(min(uint64(n), fileLimit(t).Cur/2-50))
	wantEcho(t, dial(t, ln))
	fds := make([]int, n)
	heap, goroutines, files := liveHeap(), runtime.NumGoroutine(), openFiles(t)
	for i := range fds {
		fds[i] = bareSocket(t)
		connect(t, fds[i], ln)
		awaitEcho(t, fds[i])
	}
	// A busy machine holds workers up, and the loop keeps their replacements parked.
	const spares, perSpare = 128, 1536
	held, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines
	each := (held - more*perSpare) / n
	t.Logf("%d connections: %d bytes each, %d more goroutines", n, each, more)
	if more > 20+spares+runtime.GOMAXPROCS(0) {
		t.Error("an idle connection holds a goroutine")
	}
	for _, fd := range fds {
		// A reset leaves no port in TIME_WAIT.
		check(t, syscall.SetsockoptLinger(fd, syscall.SOL_SOCKET, syscall.SO_LINGER, &syscall.Linger{Onoff: 1}))
		syscall.Close(fd)
	}
	// Each worker may have opened a pipe meanwhile.
	eventually(t, "descriptors to be closed", func() bool { return openFiles(t) <= files+2*runtime.GOMAXPROCS(0) })
	// The burst of closes also grows what the loop keeps whatever n is: its run queues,
	// spare workers and threads. 2,000 connections, if kept, are twice the sum.
	const kept = 128<<10 + spares*perSpare
	eventually(t, "memory to be freed", func() bool { return liveHeap()-heap < kept+100*n })
	return each
}

func TestEchoAllocatesNothing(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector makes pools drop items")
	}
	a, b := pair(t, "tcp")
	start(t, pumped(echo)(b), newLoop(t))
	for _, size := range []int{64, 1000, 50_000} {
		ctx, p := context.Background(), noise(size)
		if n := testing.AllocsPerRun(300, func() {
			check(t, a.SendFrame(ctx, p))
			check(t, recvErr(ctx, a))
		}); n != 0 {
			t.Errorf("%v allocations for an echo of %d bytes", n, size)
		}
	}
}

// A packet socket keeps the bounds of each system call.
func TestOneSystemCall(t *testing.T) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	check(t, err)
	ours, theirs := os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
	defer ours.Close()
	defer theirs.Close()
	nc, err := net.FileConn(ours)
	check(t, err)
	c := Wrap(nc)
	defer c.Close()
	wantCall := func(want []byte) {
		t.Helper()
		got := make([]byte, 1<<16)
		if n, err := theirs.Read(got); string(got[:n]) != string(want) {
			t.Fatalf("one call wrote %d bytes, want %d; %v", n, len(want), err)
		}
	}

	p := noise(3000)
	check(t, c.SendFramev(t.Context(), p[:1], p[1:70], p[70:]))
	wantCall(wire(p))

	// Frames that are queued while the socket is in use leave together.
	q, err := c.takeTurn(t.Context(), false)
	check(t, err)
	var want []byte
	for i := range 100 {
		check(t, c.SendFrameOwned(t.Context(), xtc.Clone(numbered(i))))
		want = append(want, wire(numbered(i))...)
	}
	c.drain(q, false)
	wantCall(want)
}

type countingListener struct {
	deadlineListener
	failures atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	c, err := l.deadlineListener.Accept()
	if err != nil {
		l.failures.Add(1)
	}
	return c, err
}

type countingLog struct {
	slog.Handler
	records atomic.Int32
}

func (*countingLog) Enabled(context.Context, slog.Level) bool    { return true }
func (l *countingLog) Handle(context.Context, slog.Record) error { l.records.Add(1); return nil }
func (l *countingLog) WithAttrs([]slog.Attr) slog.Handler        { return l }

// useUpDescriptors lowers this process's limit until restore is called.
func useUpDescriptors(t *testing.T) (restore func()) {
	old := fileLimit(t)
	check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: old.Max}))
	restore = func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)) }
	t.Cleanup(restore)
	return restore
}

func TestAcceptSurvivesRunningOutOfDescriptors(t *testing.T) {
	ln, log := listen(t, "tcp"), new(countingLog)
	fd := bareSocket(t)
	defer syscall.Close(fd)
	restore := useUpDescriptors(t)
	connect(t, fd, ln)
	_, err := ln.Accept(t.Context())
	wantErr(t, err, xtc.ErrLimit, syscall.EMFILE)

	counter, begin := &countingListener{deadlineListener: ln.ln}, time.Now()
	ln.ln = counter
	start(t, Server{Listener: ln, Conn: pumped(echo)}, newLoop(t, xtc.WithLogger(slog.New(log))))
	eventually(t, "accept to be tried again", func() bool { return counter.failures.Load() >= 4 })
	if took := time.Since(begin); took < 7*minPause {
		t.Errorf("four tries in %v: the loop spins", took)
	}
	restore()
	awaitEcho(t, fd)
	if n := log.records.Load(); n != 1 {
		t.Errorf("logged %d times, want once", n)
	}
}

func TestPumpNeedsNoDescriptor(t *testing.T) {
	a, b := pair(t, "tcp")
	useUpDescriptors(t)
	start(t, pumped(echo)(b), newLoop(t))
	wantEcho(t, a)
}

// A read stops at urgent data, though more is there and no new event will come.
func TestPumpReadsPastUrgentData(t *testing.T) {
	a, b := pair(t, "tcp")
	put(t, a, wire([]byte("before")))
	check(t, rawSocket(t, a).Control(func(fd uintptr) { check(t, syscall.Sendto(int(fd), []byte{0}, syscall.MSG_OOB, nil)) }))
	put(t, a, wire([]byte("after")))
	in := newInbox(t, proc.WithMailboxCap(1))
	pumpTo(t, b, in, 9)
	in.wantFrame(t, b, []byte("before"))
	in.wantFrame(t, b, []byte("after"))
}

func TestSilentConnectionGivesUpItsDescriptor(t *testing.T) {
	if suiteRing != nil {
		t.Skip("a ring's descriptors would be counted too")
	}
	ln, conns := listen(t, "tcp"), make(chan *Conn, 2)
	start(t, Server{Listener: ln, Conn: func(c *Conn) proc.Spec { conns <- c; return receiveAndEcho(c) }}, newLoop(t))
	silent, fd := dial(t, ln), bareSocket(t)
	defer syscall.Close(fd)
	<-conns
	restore := useUpDescriptors(t)
	connect(t, fd, ln)
	wantErr(t, recvErr(t.Context(), silent), io.EOF)
	restore()
	awaitEcho(t, fd)
}

// rawSocket returns the socket of a plain Linux connection.
func rawSocket(tb testing.TB, c *Conn) syscall.RawConn {
	sock, err := c.io.Socket()
	check(tb, err)
	return sock
}
