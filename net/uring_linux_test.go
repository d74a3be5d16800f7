package xnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/xtc"
)

const ringEnv = "XNET_TEST_IO_URING"

func init() {
	if os.Getenv(ringEnv) != "" {
		testHookConfig = WithIOUring()
	}
}

func ringPair(t *testing.T) (a, b *Conn, in *ringReceiver) {
	a, b = pair(t, "tcp", WithIOUring())
	if err := b.IOUring(); errors.Is(err, errors.ErrUnsupported) && os.Getenv("XTC_REQUIRE_TOOLS") != "1" {
		t.Skip(err)
	}
	in = b.receiver()
	check(t, b.IOUring())
	return a, b, in
}

func (r *ringReceiver) is(cond func() bool) func() bool {
	return func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return cond()
	}
}

func TestSuiteOnIOUring(t *testing.T) {
	if testHookConfig != nil {
		a, _ := pair(t, "tcp")
		check(t, a.IOUring())
		return
	}
	t.Parallel()
	ringPair(t)
	// These measure what io_uring does otherwise by design: it keeps buffers for
	// an idle connection, and a relay that copies makes no read calls to forbid.
	// The rest have no TCP socket or a ring already, and would only run the same code again.
	const skip = "IsSmall$|HoldsNoGoroutine|TestFastPathsAvoidUserSpace/splice/wrapped|" +
		"^Test(Sim|Datagram|Ring|Descriptor)|InSimulation$|AgreesWithModel$|^Fuzz"
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.timeout=2m", "-test.skip="+skip)
	cmd.Env = append(os.Environ(), ringEnv+"=1", "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestRingFrameIsTheKernelsBuffer(t *testing.T) {
	a, b, in := ringPair(t)
	put(t, a, wire(noise(1000)))
	var landed *byte
	eventually(t, "the frame", in.is(func() bool {
		if len(in.filled) > 0 {
			landed = &in.blocks[in.filled[0].id].Bytes()[prefixLen]
		}
		return landed != nil
	}))
	frame, err := b.RecvFrame(t.Context())
	check(t, err)
	defer frame.Release()
	if &frame.Bytes()[0] != landed || !bytes.Equal(frame.Bytes(), noise(1000)) {
		t.Fatal("the frame was copied")
	}
}

func TestRingPushesBackAndRearms(t *testing.T) {
	a, b, in := ringPair(t)
	const size = 5000
	source := noise(overflow)
	sent := async(func() (err error) {
		for p := source; len(p) >= size && err == nil; p = p[size:] {
			err = a.SendFrame(t.Context(), p[:size])
		}
		return errors.Join(err, a.Close())
	})
	eventually(t, "ENOBUFS", in.is(func() bool { return !in.armed && len(in.filled) == ringBlocks }))
	select {
	case err := <-sent:
		t.Fatalf("the sender was not held up: %v", err)
	case <-soon(t).Done():
	}
	kept := make([]xtc.Buf, overflow/size)
	for i := range kept {
		var err error
		kept[i], err = b.RecvFrame(t.Context())
		check(t, err)
	}
	wantErr(t, recvErr(t.Context(), b), io.EOF)
	check(t, <-sent)
	for i, frame := range kept {
		if !bytes.Equal(frame.Bytes(), source[i*size:][:size]) {
			t.Fatalf("frame %d changed while it was kept", i)
		}
		frame.Release()
	}
}

// The kernel may merge the wake-ups for the last bytes and for the end.
func TestRingSeesTheEndBehindData(t *testing.T) {
	for i := range 100 {
		a, b, _ := ringPair(t)
		var want error = syscall.ECONNRESET
		if i%2 == 0 {
			check(t, a.nc.(*net.TCPConn).SetLinger(0))
		} else {
			want = io.EOF
		}
		put(t, a, wire([]byte("last")))
		check(t, a.Close())
		wantFrame(t, b, []byte("last"))
		wantErr(t, recvErr(t.Context(), b), want)
		check(t, b.Close())
	}
}

// A multishot receive misses a reset behind data about once in 200,000 tries, so this
// checks the cure instead: after the end of the stream, none is relied on.
func TestRingLeavesMultishotAtTheEnd(t *testing.T) {
	a, b, in := ringPair(t)
	const frames, size = ringBlocks - 1, blockSize / 2
	for range frames {
		put(t, a, wire(noise(size)))
	}
	check(t, a.CloseWrite(t.Context()))
	for range frames {
		wantFrame(t, b, noise(size))
	}
	wantErr(t, recvErr(t.Context(), b), io.EOF)
	eventually(t, "the poll to see the end", in.is(func() bool { return !in.polling && !in.armed }))

	a, b, in = ringPair(t)
	in.ring.Cancel(&in.hangup) // completes it, as a reset does
	eventually(t, "a single receive", in.is(func() bool { return in.armed && in.op.Mode == 0 }))
	put(t, a, wire([]byte("last")))
	check(t, a.nc.(*net.TCPConn).SetLinger(0))
	check(t, a.Close())
	wantFrame(t, b, []byte("last"))
	wantErr(t, recvErr(t.Context(), b), syscall.ECONNRESET)
}

func TestRingIsGivenBack(t *testing.T) {
	a, b, in := ringPair(t)
	check(t, b.Close())
	wantErr(t, recvErr(t.Context(), a), io.EOF)
	check(t, a.Close())
	eventually(t, "the ring to close", func() bool {
		in.shared.mu.Lock()
		defer in.shared.mu.Unlock()
		return in.shared.ring == nil
	})
}

func TestRingFallsBack(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		wantErr(t, b.IOUring(), errNoRing)
		why := without(t, syscall.EPERM, []uint32{unix.SYS_IO_URING_SETUP}, func() error {
			b = Wrap(b.nc, WithIOUring())
			return b.IOUring()
		})
		defer b.Close()
		wantErr(t, why, errors.ErrUnsupported)
		put(t, a, wire([]byte("plain")))
		wantFrame(t, b, []byte("plain"))
	})
}
