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

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

const ringEnv = "XNET_TEST_IO_URING"

func init() {
	if os.Getenv(ringEnv) != "" {
		suiteRing = WithIOUring()
	}
}

// ringPair returns connections of which b is receiving through io_uring already.
func ringPair(t *testing.T) (a, b *Conn) {
	a, b = pair(t, "tcp", WithIOUring())
	if err := b.IOUring(); errors.Is(err, errors.ErrUnsupported) {
		testenv.Missing(t, err.Error())
	}
	put(t, a, wire(nil))
	wantFrame(t, b, nil)
	check(t, b.IOUring())
	return a, b
}

func TestSuiteOnIOUring(t *testing.T) {
	if suiteRing != nil {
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

// The transport's tests show that the block is the one that the kernel filled.
func TestFrameStaysInAnAdoptedBlock(t *testing.T) {
	var d decoder
	block := xtc.Clone(wire(noise(1000)))
	landed := &block.Bytes()[prefixLen]
	d.Adopt(buf.Buf(block), 0, int32(block.Len()))
	frame, _, err := d.next(defaultMaxFrame)
	check(t, err)
	defer frame.Release()
	if &frame.Bytes()[0] != landed {
		t.Fatal("the frame was copied")
	}
}

func TestRingPushesBackAndRearms(t *testing.T) {
	a, b := ringPair(t)
	const size = 5000
	source := noise(overflow)
	sent := async(func() (err error) {
		for p := source; len(p) >= size && err == nil; p = p[size:] {
			err = a.SendFrame(t.Context(), p[:size])
		}
		return errors.Join(err, a.Close())
	})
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
		a, b := ringPair(t)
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
