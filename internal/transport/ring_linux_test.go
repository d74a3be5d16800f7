package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/testenv"
)

type mayWait struct{}

func (mayWait) Blocking() {}

// A ringRig is a ring socket that has begun to receive, and its peer.
type ringRig struct {
	*ringSocket
	t     *testing.T
	peer  *net.TCPConn
	close func()
}

func newRingRig(t *testing.T) ringRig {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	lt.OK(t, err)
	defer ln.Close()
	peer, err := net.Dial("tcp", ln.Addr().String())
	lt.OK(t, err)
	t.Cleanup(func() { peer.Close() })
	nc, err := ln.Accept()
	lt.OK(t, err)
	tr := New(nc, Config{Ring: new(SharedRing)})
	closeOnce := sync.OnceFunc(func() { tr.OnClose(); nc.Close() })
	t.Cleanup(closeOnce)
	if err := tr.RingErr(); errors.Is(err, errors.ErrUnsupported) {
		testenv.Missing(t, err.Error())
	}
	_, err = tr.Read(make([]byte, 1), nil)
	lt.Is(t, err, poll.ErrAgain)
	lt.OK(t, tr.RingErr())
	return ringRig{tr.(*ringSocket), t, peer.(*net.TCPConn), closeOnce}
}

// await waits for a state that the kernel brings about in its own time.
func (r ringRig) await(what string, mu *sync.Mutex, cond func() bool) {
	r.t.Helper()
	holds := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return cond()
	}
	for end := time.Now().Add(lt.Patience); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(end) {
			r.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r ringRig) send(n int) {
	_, err := r.peer.Write(make([]byte, n))
	lt.OK(r.t, err)
}

// readToEnd returns how many bytes came, and the error that followed them.
func (r ringRig) readToEnd() (total int, err error) {
	for p := make([]byte, 5000); err == nil; {
		var n int
		n, err = r.Read(p, mayWait{})
		total += n
	}
	return total, err
}

// An adopter is an Input that is between frames.
type adopter struct {
	Input
	block buf.Buf
}

func (*adopter) Missing() int                      { return 0 }
func (a *adopter) Adopt(block buf.Buf, _, _ int32) { a.block = block }

func TestRingGivesAwayTheKernelsBlock(t *testing.T) {
	r := newRingRig(t)
	r.send(1000)
	var landed *byte
	r.await("the bytes", &r.in.mu, func() bool {
		if len(r.in.filled) > 0 {
			landed = &r.in.blocks[r.in.filled[0].id].Bytes()[0]
		}
		return landed != nil
	})
	var in adopter
	n, _, err := r.Fill(&in, nil)
	lt.OK(t, err)
	defer in.block.Release()
	lt.Equal(t, n, 1000)
	lt.Equal(t, &in.block.Bytes()[0], landed)
}

func TestRingStopsWhenItsBlocksAreFull(t *testing.T) {
	r := newRingRig(t)
	const size = 4 * ringBlocks * BlockSize
	go func() {
		_, _ = r.peer.Write(make([]byte, size)) // a failure shows in the count
		r.peer.Close()
	}()
	r.await("ENOBUFS", &r.in.mu, func() bool { return !r.in.armed && len(r.in.filled) == ringBlocks })
	n, err := r.readToEnd()
	lt.Equal(t, n, size)
	lt.Is(t, err, io.EOF)
}

// A multishot receive misses a reset behind data about once in 200,000 tries, so this
// checks the cure instead: after the end of the stream, none is relied on.
func TestRingLeavesMultishotAtTheEnd(t *testing.T) {
	r := newRingRig(t)
	const size = (ringBlocks - 1) * BlockSize / 2
	r.send(size)
	lt.OK(t, r.peer.CloseWrite())
	n, err := r.readToEnd()
	lt.Equal(t, n, size)
	lt.Is(t, err, io.EOF)
	r.await("the poll to see the end", &r.in.mu, func() bool { return !r.in.polling && !r.in.armed })

	r = newRingRig(t)
	r.in.ring.Cancel(&r.in.hangup) // completes it, as a reset does
	r.await("a single receive", &r.in.mu, func() bool { return r.in.armed && r.in.op.Mode == 0 })
	r.send(4)
	lt.OK(t, errors.Join(r.peer.SetLinger(0), r.peer.Close()))
	n, err = r.readToEnd()
	lt.Equal(t, n, 4)
	lt.Is(t, err, syscall.ECONNRESET)
}

func TestRingIsGivenBack(t *testing.T) {
	r := newRingRig(t)
	r.close()
	_, err := r.peer.Read(make([]byte, 1))
	lt.Is(t, err, io.EOF)
	r.await("the ring to close", &r.in.shared.mu, func() bool { return r.in.shared.ring == nil })
}
