package xproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultPortFrame = 16 << 20
	maxExchanges     = 1 << 16

	// drainCheck is how often a port that is writing looks whether it has been stopped.
	drainCheck = 50 * time.Millisecond
)

// Exchange writes its request to a [Port] as a frame, and returns the frame that answers
// it. The program must answer each such request with one frame, in order, and write no
// other while one is open. Beyond 65,536 open exchanges the error is [xtc.ErrLimit].
var Exchange = svr.NewMethod[xtc.Buf, xtc.Buf]("xproc.exchange")

// A Port is a [proc.Spec] that runs a program which speaks frames on its standard input
// and output: a 4-byte big-endian length and then that many bytes, as Erlang's {packet,4}.
//
// The bytes of each message become one frame, and each frame that the program writes
// answers an [Exchange] or else goes to Owner. A slow program fills the port's mailbox,
// and a slow Owner makes the program wait.
//
// The port exits once the program has been reaped and its frames delivered: normally for
// status 0, and otherwise with an [*ExitError]. A stop ends the program's input, at which
// it should exit.
type Port struct {
	_ struct{}

	// Command returns a fresh command for each start, with no Stdin or Stdout. A nil
	// Stderr is the parent's.
	Command func() *exec.Cmd

	// Owner gets each frame as a message from the port. The default is the starting
	// process, unless that is a supervisor. A frame that has nobody to go to ends the port.
	Owner proc.Addr

	// Grace is the time from Stop to SIGKILL. The default is 5 s. Kill is SIGKILL at once.
	Grace time.Duration

	// MaxFrame limits a frame each way. A larger one fails its Exchange unsent, or else
	// ends the port, with [xtc.ErrTooLarge]. The default is 16 MiB, and the most is 1 GiB.
	MaxFrame int
}

// Start starts the program.
func (pt Port) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	switch {
	case pt.Command == nil:
		return proc.PID{}, errs.Invalidf("xproc: Port.Command is nil")
	case pt.Grace < 0:
		return proc.PID{}, errs.Invalidf("xproc: Port.Grace is %v", pt.Grace)
	case pt.MaxFrame < 0 || pt.MaxFrame > maxFrame:
		return proc.PID{}, errs.Invalidf("xproc: Port.MaxFrame %d is not from 0 to %d", pt.MaxFrame, maxFrame)
	}
	pt.Grace, pt.MaxFrame = cmp.Or(pt.Grace, defaultGrace), cmp.Or(pt.MaxFrame, defaultPortFrame)
	s := &port{Port: pt, done: make(chan struct{})}
	return svr.Def[*port]{
		Init:      s.init,
		Routes:    []svr.Route[*port]{svr.HandleDeferred(Exchange, (*port).exchange)},
		Info:      (*port).info,
		Terminate: (*port).terminate,
	}.Start(ctx, append(slices.Clip(opts), func(o *core.Options) {
		if starter := proc.From(ctx); s.Owner == nil && starter != nil && !o.Supervised {
			s.Owner = starter.Self()
		}
		o.Goroutine = true // its writes wait
	})...)
}

// A port writes as a server, and reads on a goroutine.
type port struct {
	Port
	p     *proc.Proc
	child *child
	stdin *xnet.Conn

	abort   context.CancelCauseFunc // kills the program, and gives up on its frames
	done    chan struct{}           // closed when the reader has finished
	reason  error                   // set by then
	grace   *time.Timer
	stopped sync.Once

	writing, watched atomic.Bool

	mu   sync.Mutex
	open []svr.Reply[xtc.Buf] // oldest first
}

// portEnded wakes a port whose reader has finished.
type portEnded struct{}

func (s *port) init(p *proc.Proc) (*port, error) {
	cmd, err := command(p, s.Command)
	if err != nil {
		return nil, err
	}
	if cmd.Stdin != nil || cmd.Stdout != nil {
		return nil, errs.Invalidf("xproc: Port.Command has set Stdin or Stdout")
	}
	r, w, theirR, theirW, err := twoPipes()
	if err != nil {
		return nil, fmt.Errorf("xproc: connecting to %q: %w", cmd.Path, err)
	}
	defer closeAll(theirR, theirW)
	cmd.Stdin, cmd.Stdout = theirR, theirW
	stdout := &output{File: r}
	if s.child, err = spawn(filepath.Base(cmd.Path), cmd, stdout); err != nil {
		closeAll(r, w)
		return nil, err
	}
	limit := xnet.WithMaxFrame(s.MaxFrame)
	s.p, s.stdin = p, xnet.Wrap(pipes{w, w}, limit)

	ctx, abort := context.WithCancelCause(context.WithoutCancel(p))
	s.abort = abort
	s.grace = time.AfterFunc(xtc.Forever, func() { abort(errOverdue(s.Grace)) })
	release := core.OnEnd(ctx, func() { kill(cmd) })
	go func() {
		defer close(s.done)
		s.reason = s.read(ctx, xnet.Wrap(pipes{stdout, stdout}, limit))
		release()
		_ = s.stdin.Close() // a process that it left behind may have the pipe, and not read
		(*core.Proc)(p).Signal(nil, portEnded{})
	}()
	return s, nil
}

// read delivers the program's frames, reaps it, and returns the port's exit reason.
func (s *port) read(ctx context.Context, stdout *xnet.Conn) error {
	defer stdout.Close()
	var err error
	for err == nil {
		var frame xtc.Buf
		if frame, err = stdout.RecvFrame(context.Background()); err == nil {
			err = s.deliver(ctx, frame)
		}
	}
	if err == io.EOF {
		<-s.child.reaped
		err = nil
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		within(exitWait, s.child.reaped) // for its own exit status
	}
	s.child.finish()
	if e := s.child.exitError(cmp.Or(context.Cause(ctx), err)); e.Code != 0 || err != nil {
		return e
	}
	return nil
}

func (s *port) deliver(ctx context.Context, frame xtc.Buf) error {
	defer frame.Release()
	s.mu.Lock()
	if len(s.open) > 0 {
		reply := s.open[0]
		s.open[0], s.open = svr.Reply[xtc.Buf]{}, s.open[1:]
		s.mu.Unlock()
		_ = reply.Send(frame, nil) // its caller may have left
		return nil
	}
	s.mu.Unlock()
	if s.Owner == nil {
		return errs.Invalidf("xproc: a frame of %d bytes answers no Exchange, and the Port has no Owner", frame.Len())
	}
	if err := proc.SendWait(ctx, s.Owner, proc.Msg{Buf: frame}); err != nil {
		return fmt.Errorf("a frame for the Owner: %w", err)
	}
	return nil
}

func (s *port) exchange(_ context.Context, req xtc.Buf, reply svr.Reply[xtc.Buf]) error {
	defer req.Release()
	if req.Len() > s.MaxFrame {
		return fmt.Errorf("xproc: frame of %d bytes, limit %d: %w", req.Len(), s.MaxFrame, xtc.ErrTooLarge)
	}
	s.mu.Lock()
	room := len(s.open) < maxExchanges
	if room {
		s.open = append(s.open, reply)
	}
	s.mu.Unlock()
	if !room {
		return fmt.Errorf("%w: %d open exchanges", xtc.ErrLimit, maxExchanges)
	}
	s.write(req.Bytes())
	return nil
}

func (s *port) info(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	switch m.Value.(type) {
	case nil:
		s.write(m.Bytes())
	case portEnded:
		s.exit()
	default:
		(*core.Loop)(p.Loop()).Lost().Count(1)
		p.Log().Error("message dropped", "reason", errs.Invalidf("xproc: a port takes bytes, not a %T", m.Value))
	}
	return nil
}

// write ends the port if it fails.
func (s *port) write(frame []byte) {
	s.writing.Store(true)
	s.watchDrain()
	err := s.stdin.SendFrame(s.p, frame)
	s.writing.Store(false)
	if err == nil || s.p.Err() != nil {
		return
	}
	if errors.Is(err, xtc.ErrTooLarge) || !within(exitWait, s.child.reaped) {
		s.abort(fmt.Errorf("writing to it: %w", err))
	}
	s.exit()
}

// watchDrain starts Grace for a port that is stopped while it waits to write. Nothing
// tells a process that it has begun to drain, so it has to look.
func (s *port) watchDrain() {
	if !s.writing.Load() || s.watched.Swap(true) {
		return
	}
	time.AfterFunc(drainCheck, func() {
		if (*core.Proc)(s.p).ExitReason() != nil {
			s.beginGrace()
			return
		}
		s.watched.Store(false)
		s.watchDrain()
	})
}

func (s *port) beginGrace() { s.stopped.Do(func() { s.grace.Reset(s.Grace) }) }

// exit ends the port with the reader's reason, unless it is stopped first.
func (s *port) exit() {
	s.writing.Store(true) // a slow Owner can hold this up as a slow program does a write
	s.watchDrain()
	select {
	case <-s.done:
		(*core.Proc)(s.p).Fail(cmp.Or(s.reason, proc.ErrDone))
	case <-s.p.Done():
	}
}

func (s *port) terminate(p *proc.Proc, reason error) {
	s.beginGrace()
	_ = s.stdin.Close()
	<-s.done
	s.grace.Stop()
	s.abort(nil)
	if s.reason != nil && exits.ClassOf(reason) == exits.Shutdown {
		p.Log().Warn("port did not stop cleanly", "reason", s.reason)
	}
}
