package call

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/mailbox"
)

// MaxResolves bounds how many exited processes one send or call tries in turn.
const MaxResolves = 1000

// A Sending is one message or request on its way to a Target.
type Sending struct {
	Mail core.Mail
	Call *Call // nil for a message
	Sync bool  // the caller goes on to wait for the answer

	// What Send has found out.
	To     *core.Proc // the last process that it tried
	Timing *Timing
}

// Load makes r, the request of s.Call, the mail. If that is a Buf, b points to it; Load moves
// it, and returns the sender's handle.
func (s *Sending) Load(r core.Turn, b *buf.Buf) (lent buf.Buf) {
	core.LoadTurn(&s.Mail, s.Call.From, r, 0)
	if b != nil {
		lent = s.move(b)
	}
	return lent
}

// move is apart from Load so that the compiler inlines that.
func (s *Sending) move(b *buf.Buf) (lent buf.Buf) {
	s.Mail.Size = mailbox.SizeOf(b.Footprint())
	lent, *b = *b, b.Move()
	return lent
}

// Send delivers s to the first process of t's that takes it, waiting under ctx for the
// address to resolve, for what was sent to it before, and for room.
func (t Target) Send(ctx context.Context, self *core.Proc, s *Sending) error {
	self.SimYield()
	if self.Gated() {
		if err := passGate(ctx, self); err != nil {
			return err
		}
	}
	if r := t.routerFor(s); r != nil {
		return s.route(ctx, self, r)
	}
	if a, ok := t.Addr.(Remembering); ok && s.Call == nil {
		a.ForgetIfOld()
	}
	var ticket uint64
	for tries := 0; ; {
		if err := core.ErrOf(ctx, self); err != nil {
			return err
		}
		p := t.Proc
		if t.Addr != nil {
			var err error
			if p, err = find(ctx, t.Addr); err != nil {
				if s.To != nil && s.Call != nil && errors.Is(err, errs.NoProc) {
					return s.gone()
				}
				return err
			}
			// This comes after Find, since a successor exists only once the mail that its
			// predecessor left is in the backlog.
			if backlogs := activeBacklogs(t.Addr); backlogs != nil && p.Accepting() {
				if waited, err := backlogs.await(ctx, self, t.Addr, &ticket); err != nil {
					return err
				} else if waited {
					continue
				}
			}
		}
		if tries++; p == s.To || tries > MaxResolves {
			return s.gone()
		}
		if err := s.deliver(ctx, self, p); err == nil || !errors.Is(err, errs.NoProc) {
			return err
		}
	}
}

func (s *Sending) gone() error {
	if s.Call == nil {
		return s.To.Refused(s.Mail.From, errs.NoProc)
	}
	return s.To.Refused(s.Mail.From, s.To.Exited())
}

// deliver is one try. An error that matches ErrNoProc says that another may be tried.
func (s *Sending) deliver(ctx context.Context, self, p *core.Proc) (err error) {
	s.To = p
	if s.Call == nil {
		p.OnSend(&s.Mail)
	} else if err := s.setServer(p); err != nil {
		return err
	}
	if !s.Sync {
		err = p.TrySend(&s.Mail)
	} else if p == self && p.Running() {
		return errSelf
	} else {
		err = p.Request(&s.Mail, s.Call)
	}
	switch {
	case err != errs.Full: //nolint:errorlint // the mailbox's own
		if err != nil && errors.Is(err, errs.NodeDown) {
			return p.Refused(s.Mail.From, err)
		}
		return err
	case p == self && p.Running() && s.Call == nil: // only the sender could make room
		return p.Refused(s.Mail.From, err)
	case p == self && p.Running():
		return errSelf
	}
	return p.AwaitRoom(ctx, self, &s.Mail)
}

var errSelf = fmt.Errorf("%w: a process would wait for itself", errs.Deadlock)

// setServer makes p the server of s's request.
func (s *Sending) setServer(p *core.Proc) error {
	if ServerOf(p) == nil {
		if p.Accepting() {
			return errs.Unhandled
		}
		return errs.NoProc
	}
	if p.Loop().Hooked() {
		s.onRequest(p)
	}
	s.Call.to.Store(p)
	return nil
}

// Start is Send for a call that does not wait for its address to resolve. If that would
// take a wait, the call joins the address's backlog, and any error becomes its answer.
func (t Target) Start(ctx context.Context, self *core.Proc, s *Sending) error {
	if t.Addr == nil || t.routerFor(s) != nil {
		return t.Send(ctx, self, s)
	}
	if self.Gated() {
		if err := passGate(ctx, self); err != nil {
			return err
		}
	}
	if p := Current(t.Addr); p != nil && !hasBacklog(t.Addr) {
		if err := s.deliver(ctx, self, p); err == nil || !errors.Is(err, errs.NoProc) {
			return err
		}
	}
	if s.onBacklog(); backlogsOf(t.Addr).append(&item{mail: s.Mail}, maxBacklog) {
		return nil
	}
	return t.Send(ctx, self, s)
}
