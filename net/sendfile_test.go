package xnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func fileOf(tb testing.TB, content []byte) *os.File {
	f, err := os.Create(filepath.Join(testenv.TempDir(tb), "f"))
	check(tb, err)
	tb.Cleanup(func() { f.Close() })
	_, err = f.WriteAt(content, 0)
	check(tb, err)
	return f
}

// hugeFile is a file of zeros that no socket can buffer.
func hugeFile(tb testing.TB) *os.File {
	f := fileOf(tb, nil)
	check(tb, f.Truncate(overflow))
	return f
}

func expectBytes(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil || bytes.Equal(got, want) {
		return err
	}
	return errors.New("the wrong bytes arrived")
}

func wantTransfer(tb testing.TB, got Transfer, direct bool, n int) {
	tb.Helper()
	want := Transfer{Direct: int64(n)}
	if !direct {
		wantErr(tb, got.Fallback, errors.ErrUnsupported)
		want = Transfer{Copied: int64(n), Fallback: got.Fallback}
	}
	if got != want {
		tb.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestSendFileKeepsOrderAndOffset(t *testing.T) {
	content := noise(fileChunk + 70_001)
	f, region := fileOf(t, content), content[7:len(content)-3]
	_, err := f.Seek(5, io.SeekStart)
	check(t, err)
	eachKind(t, func(t *testing.T, a, b *Conn) {
		ctx, size := t.Context(), int64(len(region))
		wantTransfer(t, a.SendFileStats(), a.io.NonBlocking(), 0)
		got := async(func() error {
			frames := wire(append([]byte("head"), region...), nil, []byte("only"), content[:1])
			return expectBytes(b, bytes.Join([][]byte{wire([]byte("first")), region, frames}, nil))
		})
		check(t, a.SendFrameOwned(ctx, xtc.Clone([]byte("first"))))
		if n, err := a.SendFile(ctx, f, 7, size); n != size || err != nil {
			t.Fatalf("sent %d bytes, %v", n, err)
		}
		check(t, a.SendFileFrame(ctx, []byte("head"), f, 7, size))
		check(t, a.SendFileFrame(ctx, nil, f, 0, 0))
		check(t, a.SendFileFrame(ctx, []byte("only"), f, 9, 0))
		check(t, a.SendFileFrame(ctx, nil, f, 0, 1))
		check(t, <-got)
		wantTransfer(t, a.SendFileStats(), a.io.NonBlocking(), 2*len(region)+1)
		if at, _ := f.Seek(0, io.SeekCurrent); at != 5 {
			t.Errorf("the file's offset is %d", at)
		}
	})
}

func TestSendFileRefusesBadInput(t *testing.T) {
	f, closed := fileOf(t, []byte("12345")), fileOf(t, nil)
	closed.Close()
	dir, err := os.Open(testenv.TempDir(t))
	check(t, err)
	defer dir.Close()
	eachKind(t, func(t *testing.T, a, b *Conn) {
		ctx := t.Context()
		for _, bad := range []struct {
			f      *os.File
			off, n int64
		}{{nil, 0, 1}, {f, -1, 1}, {f, 0, -1}, {f, 2, math.MaxInt64}, {dir, 0, 1}} {
			_, err := a.SendFile(ctx, bad.f, bad.off, bad.n)
			wantErr(t, err, xtc.ErrInvalid)
			wantErr(t, a.SendFileFrame(ctx, nil, bad.f, bad.off, bad.n), xtc.ErrInvalid)
		}
		if a.SendFileFrame(ctx, nil, closed, 0, 1) == nil {
			t.Error("sent a closed file")
		}
		wantErr(t, a.SendFileFrame(ctx, make([]byte, 6), f, 0, 5), xtc.ErrTooLarge)
		wantErr(t, a.SendFileFrame(ctx, nil, f, 1, 5), io.ErrUnexpectedEOF)
		n, err := a.SendFile(ctx, f, 3, 5)
		if wantErr(t, err, io.ErrUnexpectedEOF); n != 2 {
			t.Errorf("sent %d bytes of a short file, want 2", n)
		}
		put(t, a, []byte("!"))
		check(t, expectBytes(b, []byte("45!")))
	}, WithMaxFrame(10))
}

func TestSendFileFrameOfShrinkingFileCloses(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		f := hugeFile(t)
		sent := async(func() error { return a.SendFileFrame(t.Context(), nil, f, 0, overflow) })
		check(t, expectBytes(b, []byte{1, 0, 0, 0}))
		check(t, f.Truncate(overflow-1000))
		if n, err := io.Copy(io.Discard, b); n != overflow-1000 || err != nil {
			t.Errorf("read %d bytes, %v", n, err)
		}
		wantErr(t, <-sent, io.ErrUnexpectedEOF)
		wantErr(t, a.SendFrame(t.Context(), nil), xtc.ErrClosed)
	})
}

func TestSendFileEndsWithItsContext(t *testing.T) {
	f := hugeFile(t)
	eachKind(t, func(t *testing.T, a, b *Conn) {
		n, err := a.SendFile(soon(t), f, 0, overflow)
		wantErr(t, err, context.DeadlineExceeded)
		got := async(func() error { return expectBytes(b, append(make([]byte, n), '!')) })
		put(t, a, []byte("!"))
		check(t, <-got)

		ctx, cancel := context.WithCancel(t.Context())
		sent := async(func() error { return a.SendFileFrame(ctx, nil, f, 0, overflow) })
		check(t, expectBytes(b, []byte{1}))
		cancel()
		wantErr(t, <-sent, context.Canceled)
		wantErr(t, a.Flush(t.Context()), xtc.ErrClosed)
	})
}

// A lendingStream offers its socket when it is on, as kernel TLS does.
type lendingStream struct {
	net.Conn
	on bool
}

func (s lendingStream) WithWriteSocket(f func(syscall.RawConn) error) (bool, error) {
	raw, err := s.Conn.(syscall.Conn).SyscallConn()
	if !s.on || err != nil {
		return false, err
	}
	return true, f(raw)
}

func TestSendFileUsesALentSocket(t *testing.T) {
	f := fileOf(t, noise(999))
	for _, on := range []bool{false, true} {
		a, b := pair(t, "tcp")
		a = Wrap(lendingStream{a.NetConn(), on})
		check(t, a.SendFileFrame(t.Context(), nil, f, 0, 999))
		wantFrame(t, b, noise(999))
		wantTransfer(t, a.SendFileStats(), on && poll.Supported, 999)
	}
}

// simPair is pair for a simulation. The options are b's.
func simPair(p *proc.Proc, opts ...Option) (a, b *Conn, err error) {
	ln, err := Listen(p, "tcp", "", opts...)
	if err != nil {
		return nil, nil, err
	}
	defer ln.Close()
	if a, err = Dial(p, "tcp", ln.Addr().String()); err != nil {
		return nil, nil, err
	}
	b, err = ln.Accept(p)
	return a, b, err
}

func TestSimFileThroughRelay(t *testing.T) {
	content := noise(200_000)
	f := fileOf(t, content)
	sim.Test(t, func(p *proc.Proc) error {
		client, a, err1 := simPair(p)
		b, server, err2 := simPair(p)
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		defer client.Close()
		_, err1 = proc.Func(func(p *proc.Proc) error {
			_, _, err := Relay(p, a, b)
			return err
		}).Start(p)
		_, err2 = proc.Func(func(p *proc.Proc) error {
			defer server.Close()
			return server.SendFileFrame(p, nil, f, 0, int64(len(content)))
		}).Start(p)
		err := errors.Join(err1, err2, expectBytes(client, wire(content)), client.CloseWrite(p))
		if end := recvErr(p, client); end != io.EOF {
			return errors.Join(err, errors.New("no clean end"), end)
		}
		return errors.Join(err, p.Sleep(time.Second))
	}, sim.WithSeeds(10), sim.WithLeakCheck(), sim.WithNetShortIO(0.2), sim.WithNetLatency(time.Millisecond))
}
