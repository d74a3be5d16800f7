package xproc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// exitWait bounds the wait for what should follow at once: a child's exit after the end of
// its connection, and the end of its output after its exit.
const exitWait = time.Second

// A child is an OS process.
type child struct {
	name   string
	cmd    *exec.Cmd
	reaped chan struct{}
	stderr tail
	copied chan struct{} // closed at the end of stderr
	once   sync.Once
}

// command calls a user's function for the command that p is to run.
func command(p *proc.Proc, f func() *exec.Cmd) (*exec.Cmd, error) {
	if (*core.Loop)(p.Loop()).Simulator() != nil {
		return nil, fmt.Errorf("xproc: a child OS process in a simulation: %w", errors.ErrUnsupported)
	}
	cmd := f()
	if cmd == nil || cmd.Process != nil {
		return nil, errs.Invalidf("xproc: Command must return a new command each time")
	}
	return cmd, nil
}

// spawn starts cmd. Each of outputs is told when it has been reaped.
func spawn(name string, cmd *exec.Cmd, outputs ...*output) (*child, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("xproc: starting %q: %w", name, err)
	}
	defer w.Close()
	stderr, onward := &output{File: r}, cmd.Stderr
	switch {
	case cmd.Stdout == nil:
		cmd.Stdout = os.Stdout
	case shared(cmd.Stdout, onward):
		cmd.Stdout = w // os/exec promises such a writer one goroutine at a time
	}
	if onward == nil {
		onward = os.Stderr
	}
	if cmd.Stderr = w; cmd.WaitDelay == 0 {
		cmd.WaitDelay = exitWait
	}
	c := &child{name: name, cmd: cmd, reaped: make(chan struct{}), copied: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux's parent-death signal comes when the forking thread ends, so no other
		// goroutine may have this one. The wait takes a thread anyway.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		isolate(cmd)
		err := cmd.Start()
		if started <- err; err != nil {
			return
		}
		reap(cmd)
		for _, o := range append(outputs, stderr) {
			o.end()
		}
		close(c.reaped)
	}()
	if err := <-started; err != nil {
		_ = r.Close()
		return nil, fmt.Errorf("xproc: starting %q: %w", name, err)
	}
	go func() {
		defer close(c.copied)
		defer r.Close()
		c.stderr.copy(onward, stderr)
	}()
	return c, nil
}

// shared reports whether a and b are one writer, and not a file.
func shared(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }() // they may not be comparable
	_, file := a.(*os.File)
	return !file && a == b
}

// finish kills c if it still runs, and waits until it is reaped and its stderr read.
func (c *child) finish() {
	c.once.Do(func() {
		kill(c.cmd)
		<-c.reaped
		within(exitWait, c.copied) // unless the writer that it goes to is stuck
	})
}

// within reports whether done is closed before d has passed.
func within(d time.Duration, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-time.After(d):
		return false
	}
}

// onKill returns a channel that is closed when p is killed, even after a stop.
func onKill(p *proc.Proc) (killed <-chan struct{}, release func() bool) {
	ctx, cancel := context.WithCancel(context.Background())
	return ctx.Done(), core.OnEnd(context.WithoutCancel(p), cancel)
}

func errOverdue(grace time.Duration) error {
	return fmt.Errorf("%w: still running %v after its stop", xtc.ErrKilled, grace)
}

// closeAll allows a nil file.
func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
