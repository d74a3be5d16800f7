package batch

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// maxBlocked bounds the threads that a hung device can take from a loop's processes.
const maxBlocked = 1024

// blocked counts a loop's calls and fence waits.
type blocked struct{ n atomic.Int32 }

// reserve counts one against the loop of p, which may be nil, until release is called.
func reserve(p *core.Proc) (release func(), err error) {
	if p == nil {
		return func() {}, nil
	}
	b, err := core.Local(p.Loop(), func() (*blocked, error) { return new(blocked), nil })
	if err != nil {
		return nil, err
	}
	release = func() { b.n.Add(-1) }
	if b.n.Add(1) > maxBlocked {
		release()
		return nil, fmt.Errorf("%w: %d device calls and fence waits are under way", xtc.ErrLimit, maxBlocked)
	}
	return release, nil
}

// Call runs f, which may block in a device's library, on a goroutine of its own and
// returns its error. Other processes run meanwhile. If ctx ends first, or its process
// is killed, f goes on, its result is dropped, and the error matches [ErrInUse]. So
// does the [*proc.PanicError] of a panic in f.
//
// The processes of a loop may have 1024 calls and fence waits under way, abandoned
// calls included. Beyond that f is not run and the error matches [xtc.ErrLimit]. Nor
// is it run if ctx has already ended.
func Call(ctx context.Context, f func() error) error {
	self := core.From(ctx)
	self.SimYield()
	if err := core.Err(ctx); err != nil {
		return err
	}
	release, err := reserve(self)
	if err != nil {
		return err
	}
	var loop *core.Loop
	if self != nil {
		loop = self.Loop()
	}
	w := core.NewWaiter(ctx, loop)
	defer w.Close()
	waker, result := w.Waker(), make(chan error, 1)
	go loop.SimGo(func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				v := recover()
				if v == nil {
					v = "runtime.Goexit"
				}
				err = inUse(&proc.PanicError{Value: v, Stack: debug.Stack()})
			}
			self.SimYield()
			release()
			result <- err
			waker.Wake()
		}()
		err = f()
		returned = true
	})()
	for len(result) == 0 {
		if err := w.Park("a device call"); err != nil && len(result) == 0 {
			return inUse(err)
		}
	}
	return <-result
}

// WaitFence waits until fd, a sync_file or any other descriptor that signals by
// becoming readable, has done so. Other processes run meanwhile. It never reads or
// closes fd or changes its flags; the caller keeps it open until the return.
//
// Only nil proves that the device has finished, so every error matches [ErrInUse].
// It also matches the context's error, the [syscall.Errno] of a sync_file that
// signaled a failure, [xtc.ErrInvalid] if fd is not open,
// [xtc.ErrClosed] if fd hung up or failed, [xtc.ErrLimit] as for [Call], or
// [errors.ErrUnsupported] outside Unix.
func WaitFence(ctx context.Context, fd int) error {
	if err := waitFence(ctx, fd); err != nil {
		return inUse(fmt.Errorf("batch: fence %d: %w", fd, err))
	}
	return nil
}
