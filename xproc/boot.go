package xproc

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// A child finds its connection through the variable childEnv. The parent sends a startRequest
// on it and the child a startReply, which is all that is needed to make two nodes and link them.
// The parent then has the child's boot server start the root (the process that the child runs
// for it), report the root's exit reason, and leave.
// docs/xproc.md has a sample.

const (
	childEnv = "XTC_CHILD"
	version  = 1
	bootName = "xproc.boot"
	maxFrame = 1 << 30
)

// A startRequest tells a child what to run.
type startRequest struct {
	Version      int           `json:"xproc"`
	Entry        string        `json:"entry"`
	Parent       node.ID       `json:"parent,string"`
	Grace        time.Duration `json:"grace"`
	Region       int           `json:"region,omitempty"` // the descriptor of shared memory
	Name         string        `json:"name,omitempty"`
	MailboxCap   int           `json:"mailboxCap,omitempty"`
	MailboxBytes int           `json:"mailboxBytes,omitempty"`
	Drain        *bool         `json:"drain,omitempty"`
	Goroutine    bool          `json:"goroutine,omitempty"`
}

// A startReply answers a startRequest.
type startReply struct {
	Version int    `json:"xproc"`
	Region  bool   `json:"region,omitempty"` // it has mapped that
	Refusal string `json:"refusal,omitempty"`
}

type start[A any] struct {
	Arg   A
	Front proc.PID
}

func startMethod[A any]() *svr.Method[start[A], struct{}] {
	return svr.NewMethod[start[A], struct{}]("xproc.start")
}

// exitReasonMethod is answered with true and the root's exit reason. A watch would come too
// late for the reason of a root that exits at once.
var exitReasonMethod = svr.NewMethod[struct{}, bool]("xproc.fate")

// leaveMethod is cast once the parent sends the root no more. By then the child has
// refused each call that came too late, so that its caller knows that it never started.
var leaveMethod = svr.NewMethod[struct{}, struct{}]("xproc.leave")

func sendJSON(ctx context.Context, c *xnet.Conn, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return c.SendFrame(ctx, data)
}

func recvJSON(ctx context.Context, c *xnet.Conn, v any) error {
	frame, err := c.RecvFrame(ctx)
	if err != nil {
		return err
	}
	defer frame.Release()
	if err := json.Unmarshal(frame.Bytes(), v); err != nil {
		return fmt.Errorf("%w: %w", node.ErrProtocol, err)
	}
	return nil
}
