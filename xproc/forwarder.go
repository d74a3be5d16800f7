package xproc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A forwarder is the parent's process for a child's root. It has the root's PID, name and
// supervisor, and exits when the child has. It never receives: once the root has started,
// senders put their mail straight on the link.
type forwarder struct {
	Config
	name      string
	encoding  node.Encoding
	startRoot func(ctx context.Context, boot proc.PID) error

	startRequest startRequest
	region       []byte // until the link has it
	p            *proc.Proc
	child        *child
	node         *node.Node
	link         *node.Link
	boot         proc.PID
	ended        chan struct{} // closed when the link has
	cause        error         // of that
}

func (f *forwarder) start(ctx context.Context, opts []proc.Option) (proc.PID, error) {
	switch {
	case os.Getenv(childEnv) != "":
		return proc.PID{}, errs.Invalidf("xproc: this program is a child itself, and must call xproc.Main first")
	case f.Command == nil && !mainRan.Load():
		return proc.PID{}, errs.Invalidf("xproc: main or TestMain must call xproc.Main first, with the entry %q", f.name)
	case f.Grace < 0:
		return proc.PID{}, errs.Invalidf("xproc: Grace is %v", f.Grace)
	}
	f.Grace, f.Timeout = cmp.Or(f.Grace, defaultGrace), cmp.Or(f.Timeout, defaultTimeout)
	return proc.Init(f.init).Start(ctx, append(slices.Clip(opts), func(o *core.Options) {
		f.startRequest = startRequest{
			Version: version, Entry: f.name, Grace: f.Grace,
			Name: o.Name, MailboxCap: o.MailboxCap, MailboxBytes: o.MailboxBytes, Goroutine: o.Goroutine,
		}
		if o.DrainSet {
			f.startRequest.Drain = new(o.Drain)
		}
		o.Server, o.Remote, o.Kind = call.Elsewhere{}, new(core.RemoteState), "remote"
		o.Drain, o.DrainSet = false, true
	})...)
}

func (f *forwarder) init(p *proc.Proc) (_ proc.Body, err error) {
	f.p = p
	if f.node, err = newNode(p.Loop(), node.Config{Encoding: f.encoding, Timeout: f.Timeout}); err != nil {
		return nil, err
	}
	f.startRequest.Parent = f.node.ID()
	conn, err := f.spawn()
	if err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		if <-f.child.reaped; !within(exitWait, exited) {
			_ = conn.Close() // a process that the child left behind has its end
		}
	}()
	p.AtExit(func(error) { // also if it is killed before run
		f.finish()
		close(exited)
		_ = withRings(conn, f.region, true).Close()
	})
	if err := f.connect(conn); err != nil {
		return nil, err
	}
	if f.boot, err = f.node.Named(f.link.Peer().ID, bootName).Resolve(p); err == nil {
		err = f.startRoot(p, f.boot)
	}
	switch {
	case err == nil:
		(*core.Proc)(p).RemoteState().Forward()
		return proc.Func(f.run), nil
	case len(f.node.Links()) == 0 && p.Err() == nil:
		return nil, f.run(p)
	}
	return nil, unwrapCall(err)
}

// unwrapCall removes the wrapping of a call that the user did not make.
func unwrapCall(err error) error {
	if failed, ok := err.(*svr.CallError); ok { //nolint:errorlint // only the outermost is ours
		return failed.Err
	}
	return err
}

func (f *forwarder) spawn() (*xnet.Conn, error) {
	if f.Command == nil {
		f.Command = self
	}
	cmd, err := command(f.p, f.Command)
	if err != nil {
		return nil, err
	}
	ours, where, theirs, err := passPipes(cmd)
	if err != nil {
		return nil, fmt.Errorf("xproc: connecting to %q: %w", f.name, err)
	}
	var memory *os.File
	f.region, f.startRequest.Region, memory = shareRegion(cmd)
	defer closeAll(append(theirs, memory)...)
	cmd.Env = append(cmd.Environ(), childEnv+"="+where)
	conn := xnet.Wrap(ours, xnet.WithMaxFrame(maxFrame))
	if f.child, err = spawn(f.name, cmd); err != nil {
		_ = withRings(conn, f.region, true).Close()
		return nil, err
	}
	return conn, nil
}

// self returns a command that runs this program again.
func self() *exec.Cmd {
	path, err := executable()
	return &exec.Cmd{Path: path, Args: os.Args[:min(1, len(os.Args))], Err: err}
}

// connect makes the link.
func (f *forwarder) connect(conn *xnet.Conn) error {
	timeout := max(f.Timeout, defaultTimeout)
	ctx, cancel := context.WithTimeout(f.p, timeout)
	defer cancel()
	var w startReply
	err := sendJSON(ctx, conn, f.startRequest)
	if err == nil {
		err = recvJSON(ctx, conn, &w)
	}
	switch {
	case err != nil:
		return f.failStart(fmt.Errorf("no answer from xproc.Main, which the child must call first: %w", err))
	case w.Version != version:
		return fmt.Errorf("%w: xproc: child %q speaks version %d, not %d", node.ErrRefused, f.name, w.Version, version)
	case w.Refusal != "":
		return errs.Invalidf("xproc: the child cannot run %q: %s", f.name, w.Refusal)
	}
	var region []byte
	if w.Region {
		region, f.region = f.region, nil
	}
	if f.link, err = f.node.Accept(f.p, withRings(conn, region, true)); err != nil {
		return f.failStart(err)
	}
	f.ended = make(chan struct{})
	go func() {
		f.cause = f.link.Wait(context.Background())
		close(f.ended)
	}()
	return nil
}

// failStart ends a child with which there is no link.
func (f *forwarder) failStart(cause error) error {
	if err := core.Err(f.p); err != nil {
		return err
	}
	if !errors.Is(cause, xtc.ErrTimeout) {
		within(exitWait, f.child.reaped) // for its own exit status
	}
	f.child.finish()
	return f.child.exitError(cause)
}

// finish returns when the child is reaped, and its link has delivered all that it will.
func (f *forwarder) finish() {
	if f.child.finish(); f.ended != nil {
		<-f.ended
		_ = f.link.Close(context.Background()) // waits until its pipes and rings are released
	}
}

// run lives as long as the child, and returns the root's reason if that is known.
func (f *forwarder) run(p *proc.Proc) error {
	var (
		told       bool
		reason     error
		exitReason = make(chan struct{})
	)
	go func() {
		defer close(exitReason)
		if told, reason = exitReasonMethod.Call(context.Background(), f.boot, struct{}{}); told {
			f.root().RemoteState().Refuse()
			_ = leaveMethod.Cast(context.Background(), f.boot, struct{}{}) // fails only if it has left
		}
	}()
	cause := f.awaitExit(exitReason)
	f.finish()
	<-exitReason
	if !told {
		if cause == nil && (errors.Is(f.cause, node.ErrProtocol) || errors.Is(f.cause, xtc.ErrTooLarge)) {
			cause = f.cause
		}
		return f.child.exitError(cmp.Or(cause, xtc.ErrNodeDown))
	}
	reason = unwrapCall(reason)
	if stop := context.Cause(p); stop != nil && reason != nil && reason.Error() == stop.Error() {
		return stop // the very error, and not what is left of it after two crossings
	}
	return reason
}

// root returns the proxy that f stands for.
func (f *forwarder) root() *core.Proc { return (*core.Proc)(f.p).RemoteState().Target.Load() }

// awaitExit returns when the child has been reaped or must be killed, and then says why.
func (f *forwarder) awaitExit(exitReason <-chan struct{}) error {
	killed, release := onKill(f.p)
	defer release()
	stopped, ended := f.p.Done(), f.ended
	var grace, exitWaitOver <-chan time.Time
	for {
		select {
		case <-f.child.reaped:
			return nil
		case <-killed:
			return xtc.ErrKilled
		case <-grace:
			return errOverdue(f.Grace)
		case <-exitWaitOver:
			return f.cause
		case <-ended:
			if errors.Is(f.cause, xtc.ErrTimeout) {
				return f.cause
			}
			ended, exitWaitOver = nil, time.After(exitWait)
			continue
		case <-stopped:
			stopped = nil
			f.root().Stop(context.Cause(f.p))
		case <-exitReason:
			exitReason = nil
		}
		if grace == nil {
			grace = time.After(f.Grace)
		}
	}
}
