//go:build unix

package batch

import (
	"context"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// waitFence blocks a thread in poll, because Go's poller takes only a descriptor that
// is non-blocking, and a duplicate would share that flag.
func waitFence(ctx context.Context, fd int) error {
	if fd < 0 || fd > math.MaxInt32 {
		return xtc.ErrInvalid
	}
	fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	if over, err := poll(fds, 0); over {
		return err
	}
	release, err := reserve(core.From(ctx))
	if err != nil {
		return err
	}
	defer release()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	defer w.Close()
	defer core.OnEnd(ctx, func() { _, _ = w.Write([]byte{0}) })()
	fds = append(fds, unix.PollFd{Fd: int32(r.Fd()), Events: unix.POLLIN})
	core.Block(ctx)
	for {
		if over, err := poll(fds, -1); over {
			return err
		}
		if err := core.Err(ctx); err != nil {
			return err
		}
	}
}

// poll reports whether the wait for the first of fds is over, and how.
func poll(fds []unix.PollFd, timeout int) (over bool, err error) {
	for err = unix.EINTR; err == unix.EINTR; {
		_, err = unix.Poll(fds, timeout)
	}
	switch events := fds[0].Revents; {
	case err != nil:
		return true, os.NewSyscallError("poll", err)
	case events&unix.POLLNVAL != 0:
		return true, xtc.ErrInvalid
	case events&(unix.POLLIN|unix.POLLERR) == unix.POLLIN:
		return true, fenceOutcome(int(fds[0].Fd))
	case events != 0:
		return true, xtc.ErrClosed
	}
	return false, nil
}
