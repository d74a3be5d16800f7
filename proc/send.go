package proc

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// A Msg carries bytes, a Go value or both. Its holder owns it. It has the methods of its Buf,
// such as Bytes and Release.
type Msg struct {
	_    struct{}
	From PID // zero if it was sent from outside any process
	xtc.Buf
	Value any
}

// Send delivers a copy of data, in a pooled Buf.
//
// Sends never wait. They fail with [xtc.ErrFull] if the mailbox has no room or
// [SendWait] callers are queued for it, and with [xtc.ErrNoProc] if the process
// has exited or is draining. On any error the caller keeps what it passed, unchanged.
func (p *Proc) Send(to PID, data []byte) error { return to.core().Send(p.core(), data) }

// SendOwned moves b to the receiver, with no copy at any size.
func (p *Proc) SendOwned(to PID, b xtc.Buf) error {
	return to.core().SendMsg(p.core(), buf.Buf(b), nil)
}

// SendValue delivers v itself, so whatever v points to is shared. A [Down] or an
// [Exit] is refused with [xtc.ErrInvalid].
func (p *Proc) SendValue(to PID, v any) error {
	if err := forged(v); err != nil {
		return err
	}
	return to.core().SendMsg(p.core(), buf.Buf{}, v)
}

// Send is [Proc.Send] from outside any process.
func (pid PID) Send(data []byte) error { return pid.core().Send(nil, data) }

// SendOwned is [Proc.SendOwned] from outside any process.
func (pid PID) SendOwned(b xtc.Buf) error { return (*Proc)(nil).SendOwned(pid, b) }

// SendValue is [Proc.SendValue] from outside any process.
func (pid PID) SendValue(v any) error { return (*Proc)(nil).SendValue(pid, v) }

// SendWait moves m, waiting for room, and sets its From to the process that ctx
// comes from. Waiting senders are served in order. If the receiver exits first,
// to is resolved again. On an error the caller keeps m.
//
// A receiver that is waiting for the sender gives an error that matches svr.ErrDeadlock.
// One whose mailbox is full of what it has skipped or postponed still sees m, and the wait
// ends if it takes that.
func SendWait(ctx context.Context, to Addr, m Msg) error {
	if err := forged(m.Value); err != nil {
		return err
	}
	var target call.Target
	if pid, ok := to.(PID); ok {
		target.Proc = pid.core()
	} else {
		target.Addr = to
	}
	self := core.From(ctx)
	var s call.Sending
	s.Mail.Load(self, buf.Buf(m.Buf), m.Value)
	err := target.Send(ctx, self, &s)
	if err != nil {
		buf.Buf(m.Buf).Restore()
	}
	return err
}

func forged(v any) error {
	switch v.(type) {
	case Down, *Down, Exit, *Exit:
		return fmt.Errorf("%w: only the runtime sends a %T", xtc.ErrInvalid, v)
	}
	return nil
}
