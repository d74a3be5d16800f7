package placement

import (
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// A server that is to move gets replyTime to give the replies that it has deferred, and is asked
// whether it has every replyPoll. New mail is held back, since it could make the server owe more.
// But a reply may be waiting for that very mail, as a lock's next holder waits for the release.
// So the mail is let in after firstHold, and again after twice that.
const (
	firstHold = time.Second
	replyTime = firstHold + 2*firstHold + 4*firstHold
	replyPoll = 2 * time.Millisecond
)

// retire stops p, the process of s, once it has handled its mail and owes no reply.
func (s *slot) retire(p *core.Proc) {
	t := &lastTurn{slot: s, hold: firstHold, heldSince: time.Now()}
	t.given, _ = s.progress()
	if call.ServerOf(p) == nil || p.RemoteState() != nil || !p.SignalTurn(nil, t) {
		p.Stop(errs.Shutdown)
	}
}

// progress returns how many requests s has given out, and whether it may be giving another.
func (s *slot) progress() (given uint32, giving bool) {
	s.table().mu.Lock()
	defer s.table().mu.Unlock()
	return s.given, s.pumping
}

// A lastTurn goes to the back of a server's mailbox until the server can stop.
type lastTurn struct {
	slot      *slot
	given     uint32 // requests that are surely ahead of it
	hold      time.Duration
	heldSince time.Time
}

func (t *lastTurn) Run(p *core.Proc) error {
	given, giving := t.slot.progress()
	if given == t.given && !giving && !call.ServerOf(p).Calls().Owes() {
		p.Stop(errs.Shutdown)
		return nil
	}
	if time.Since(t.heldSince) >= t.hold && t.hold < replyTime/2 && p.Accepting() {
		t.slot.letIn()
		t.hold, t.heldSince = 2*t.hold, time.Now()
	}
	t.given = given
	p.AfterTurn(replyPoll, t)
	return nil
}

func (*lastTurn) Drop(*core.Proc) {}

// letIn gives a closing slot's process the mail that has been held back. Only that process calls it.
func (s *slot) letIn() {
	mu := &s.table().mu
	mu.Lock()
	if s.state == closing {
		s.state = running
	}
	s.pump()
	mu.Lock()
	defer mu.Unlock()
	if s.state == running {
		s.state = closing
	}
}
