package xproc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// mainRan says that this executable can be a child, which is a fact about the program
// and not about any loop. Without it, a child would run all of main once more.
var mainRan atomic.Bool

// Main goes first in main and TestMain. In a child it serves and never returns. It
// panics if an entry has no name or no spec, or has the name of another.
func Main(entries ...AnyEntry) {
	byName := map[string]entry{}
	for i, given := range entries {
		var e entry
		if given != nil {
			e = given.entry()
		}
		if _, taken := byName[e.name]; taken || !validName(e.name) {
			panic(errs.Invalidf("xproc: Main's entry %d needs a spec, and a name of its own of 1 to %d bytes", i, maxName))
		}
		byName[e.name] = e
	}
	mainRan.Store(true)
	where := os.Getenv(childEnv)
	if where == "" {
		return
	}
	if err := errors.Join(os.Unsetenv(childEnv), serve(where, byName)); err != nil {
		fmt.Fprintln(os.Stderr, "xproc:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A host is a child's side of its root.
type host struct {
	startRequest
	root *core.Proc
	over chan struct{} // closed when the parent says to leave
}

// serve returns when the link to the parent has ended, whatever is still running.
func serve(where string, entries map[string]entry) error {
	ctx := context.Background()
	inherited, err := openPipes(where)
	if err != nil {
		return fmt.Errorf("%s=%q names no connection to a parent: %w", childEnv, where, err)
	}
	conn, h := xnet.Wrap(inherited, xnet.WithMaxFrame(maxFrame)), &host{over: make(chan struct{})}
	if err := recvJSON(ctx, conn, &h.startRequest); err != nil {
		return fmt.Errorf("no order from the parent: %w", err)
	}
	loop, region := xtc.NewLoop(), mapInherited(h.Region)
	n, err := h.prepare(loop, entries)
	if err != nil {
		return sendJSON(ctx, conn, startReply{Version: version, Refusal: err.Error()})
	}
	if err := sendJSON(ctx, conn, startReply{Version: version, Region: region != nil}); err != nil {
		return err
	}
	link, err := n.Connect(ctx, withRings(conn, region, false))
	if err != nil {
		return err
	}
	go func() {
		if <-h.over; h.root.Gone() {
			_ = loop.Shutdown(ctx) // the parent kills a child that takes longer than Grace
		}
		_ = link.Close(ctx)
	}()
	if err := link.Wait(ctx); errors.Is(err, node.ErrProtocol) {
		return err
	}
	return nil
}

func (h *host) prepare(loop *xtc.Loop, entries map[string]entry) (*node.Node, error) {
	e, known := entries[h.Entry]
	switch {
	case h.Version != version:
		return nil, fmt.Errorf("it speaks version %d, not %d", version, h.Version)
	case !known:
		return nil, fmt.Errorf("its xproc.Main has the entries %q", slices.Sorted(maps.Keys(entries)))
	}
	// A parent that is suspended or being debugged is not dead: only the pipe's end says that.
	const never = 100 * 365 * 24 * time.Hour
	n, err := newNode(loop, node.Config{Name: e.name, Encoding: e.encoding, Via: h.Parent, Timeout: never})
	if err == nil {
		_, err = e.boot(h).Start(context.Background(), proc.WithLoop(loop), proc.WithName(bootName))
	}
	return n, err
}

// newNode gives the node its loop's ID, so that a PID means the same to every child.
func newNode(l *xtc.Loop, c node.Config) (*node.Node, error) {
	c.ID, c.MaxFrame = node.ID((*core.Loop)(l).ID()), maxFrame
	return node.New(l, c)
}

func bootServer[A any](h *host, spec func(A) proc.Spec) proc.Spec {
	run := func(h *host, ctx context.Context, s start[A]) (_ struct{}, err error) {
		defer func() {
			if v := recover(); v != nil {
				err = &proc.PanicError{Value: v, Stack: debug.Stack()}
			}
		}()
		return struct{}{}, h.startRoot(proc.From(ctx), spec(s.Arg), procOf(s.Front).Remote())
	}
	return svr.Def[*host]{
		Init: func(*proc.Proc) (*host, error) { return h, nil },
		Routes: []svr.Route[*host]{
			svr.Handle(startMethod[A](), run), svr.HandleDeferred(exitReasonMethod, (*host).exitReason), svr.Handle(leaveMethod, (*host).leave),
		},
	}
}

func (h *host) startRoot(boot *proc.Proc, spec proc.Spec, forwarder core.Remote) error {
	if spec == nil {
		return errs.Invalidf("xproc: the entry %q gave a nil Spec", h.Entry)
	}
	pid, err := spec.Start(boot, func(o *core.Options) {
		o.BeforeRun = func(p *core.Proc) { // so that the root's Init may pass its PID on
			h.root = p
			forwarder.SetAlias(p)
		}
		if h.Name != "" {
			o.Name = h.Name
		}
		if h.MailboxCap > 0 {
			o.MailboxCap = h.MailboxCap
		}
		if h.MailboxBytes > 0 {
			o.MailboxBytes = h.MailboxBytes
		}
		if h.Drain != nil {
			o.Drain, o.DrainSet = *h.Drain, true
		}
		o.Goroutine = o.Goroutine || h.Goroutine
	})
	switch root := procOf(pid); {
	case err != nil:
		return exits.Original(err) // it is to be the exit reason of the parent's process for the root
	case root == nil || root.IsProxy():
		return errs.Invalidf("xproc: the Spec of the entry %q returned no process of the child", h.Entry)
	case root != h.root:
		h.root = root
		forwarder.SetAlias(root)
	}
	return nil
}

// exitReason enforces Grace too, since a link can stop the root without the forwarder's knowing.
func (h *host) exitReason(_ context.Context, _ struct{}, reply svr.Reply[bool]) error {
	root := h.root
	context.AfterFunc(root.StopContext(), func() {
		late := root.WaitUntil(context.Background(), root.Loop().Deadline(h.Grace)) != nil
		reason := root.ExitReason()
		if late {
			reason = errOverdue(h.Grace)
		}
		_ = reply.Send(true, reason) // fails only if the link has ended
	})
	return nil
}

func (h *host) leave(context.Context, struct{}) (struct{}, error) {
	close(h.over)
	return struct{}{}, nil
}

func procOf(pid proc.PID) *core.Proc { return core.PID(pid).Proc() }
