//go:build unix

package batch

import (
	"context"
	"math"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xtc"
)

// fence returns a blocking descriptor, and one through which to signal it.
func fence(t *testing.T) (fd, signal int) {
	var fds [2]int
	lt.OK(t, unix.Pipe(fds[:]))
	t.Cleanup(func() { lt.OK(t, unix.Close(fds[0])) })
	return fds[0], fds[1]
}

func TestFenceIsLeftAsItWas(t *testing.T) {
	for _, nonblocking := range []bool{false, true} {
		fd, signal := fence(t)
		defer unix.Close(signal)
		lt.OK(t, unix.SetNonblock(fd, nonblocking))
		flags := func() (f [2]int) {
			for i, cmd := range []int{unix.F_GETFL, unix.F_GETFD} {
				var err error
				f[i], err = unix.FcntlInt(uintptr(fd), cmd, 0)
				lt.OK(t, err)
			}
			return f
		}
		before := flags()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		lt.Is(t, WaitFence(ctx, fd), context.DeadlineExceeded, ErrInUse)
		time.AfterFunc(5*time.Millisecond, func() { _, _ = unix.Write(signal, []byte{1}) })
		lt.OK(t, WaitFence(t.Context(), fd))
		lt.OK(t, WaitFence(ctx, fd)) // nothing was read, and a signal beats an ended context
		lt.Equal(t, flags(), before)
	}
}

func TestBadFences(t *testing.T) {
	for _, fd := range []int{-1, math.MaxInt32, math.MaxInt} {
		lt.Is(t, WaitFence(t.Context(), fd), xtc.ErrInvalid, ErrInUse)
	}
	fd, signal := fence(t)
	lt.OK(t, unix.Close(signal))
	if runtime.GOOS == "linux" { // elsewhere the end of a pipe is readable
		lt.Is(t, WaitFence(t.Context(), fd), xtc.ErrClosed, ErrInUse)
	}
}

func TestFenceStallsNobody(t *testing.T) {
	fd, signal := fence(t)
	defer unix.Close(signal)
	stallsNobody(t, func(ctx context.Context) error {
		err := WaitFence(ctx, fd)
		if err == nil {
			_, err = unix.Read(fd, make([]byte, 1))
		}
		return err
	}, func() { _, _ = unix.Write(signal, []byte{1}) })
}
