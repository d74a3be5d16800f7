package core

import (
	"bytes"
	"context"
	"runtime"
	"testing"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
)

// Each test here fails if one fast path is switched off. Those of the mailbox, the scheduler,
// the pool and Inline are in their own packages.

type handler func(p *Proc, v any) error

func (h handler) Handle(p, _ *Proc, b buf.Buf, v any) error {
	b.Release()
	return h(p, v)
}

type function func(p *Proc) error

func (f function) Main(p *Proc) error { return f(p) }

// A turn is a request that is answered once it has run.
type turn struct {
	f    func(p *Proc)
	done chan struct{}
}

func newTurn(f func(p *Proc)) *turn { return &turn{f, make(chan struct{})} }

func (*turn) Drop(*Proc) {}

func (t *turn) Run(p *Proc) error {
	t.f(p)
	close(t.done)
	return nil
}

func (t *turn) Met() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func testLoop(t *testing.T, workers int) *Loop {
	l := NewLoop(Config{Workers: workers})
	t.Cleanup(func() {
		if err := l.Shutdown(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return l
}

func spawn(t *testing.T, l *Loop, body Body) *Proc {
	p, err := Spawn(context.Background(), body, &Options{Loop: l})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func ignore(*Proc, any) error { return nil }

func needWorkers(t *testing.T) {
	if GoroutinePerProc || !gid.NewLock().Quick() {
		t.Skip("this build runs no handler for its caller")
	}
}

// callsDirectly makes one request of p, and reports whether that ran on the caller's core.
func callsDirectly(p, from *Proc) (direct bool) {
	var m Mail
	request := newTurn(func(p *Proc) { direct = p.here().worker.Direct() })
	LoadTurn(&m, from, request, 0)
	if p.Request(&m, request) == nil {
		<-request.done
	}
	return direct
}

// eventually allows for the first calls, which have a slot made, and for the watcher.
func eventually(t *testing.T, what string, ok func() bool) {
	for range 10_000 {
		if ok() {
			return
		}
		runtime.Gosched()
	}
	t.Error("never saw", what)
}

func TestAnyGoroutineLendsItsCoreToAnIdleServer(t *testing.T) {
	needWorkers(t)
	p := spawn(t, testLoop(t, 2), handler(ignore))
	eventually(t, "a direct call", func() bool { return callsDirectly(p, nil) })
}

func TestCallerRunsAServerThatIsQueued(t *testing.T) {
	needWorkers(t)
	l := testLoop(t, 1)
	server, caller := spawn(t, l, handler(ignore)), spawn(t, l, handler(ignore))
	eventually(t, "a direct call to a queued server", func() (direct bool) {
		wakeAndCall := newTurn(func(p *Proc) {
			direct = server.SendMsg(p, buf.Buf{}, nil) == nil && callsDirectly(server, p)
		})
		caller.SignalTurn(nil, wakeAndCall)
		<-wakeAndCall.done
		return direct
	})
}

func TestWokenHandlerRunsNextOnItsSendersWorker(t *testing.T) {
	needWorkers(t)
	l := testLoop(t, 2)
	first, second := spawn(t, l, handler(ignore)), spawn(t, l, handler(ignore))
	eventually(t, "the receiver in the run-next slot", func() (next bool) {
		received := newTurn(func(*Proc) {})
		sent := newTurn(func(p *Proc) {
			second.SignalTurn(p, received)
			w := p.here().worker
			task := w.Successor()
			w.Decline(task)
			next = task == &second.task
		})
		first.SignalTurn(nil, sent)
		<-sent.done
		<-received.done
		return next
	})
}

func TestBytesForABusyReceiverTakeNoBufs(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	p := spawn(t, testLoop(t, 1), handler(func(*Proc, any) error { <-release; return nil }))
	runtime.GC()
	runtime.GC() // the pools are empty now
	data := make([]byte, mailbox.MaxCopy)
	if n := testing.AllocsPerRun(4, func() {
		for range 500 {
			_ = p.Send(nil, data)
		}
	}); n > 50 || p.Backlog() < 2000 {
		t.Errorf("%v allocations for 500 messages, with %d waiting", n, p.Backlog())
	}
}

func TestPlainExitNeedsNoExtras(t *testing.T) {
	p := spawn(t, testLoop(t, 1), function(func(*Proc) error { return nil }))
	for !p.Gone() {
		runtime.Gosched()
	}
	if p.extras.Load() != nil {
		t.Error("the exit went the long way")
	}
}

func TestFuncWaitsForMailInItsOwnFrame(t *testing.T) {
	var m Mail
	slept := make(chan bool)
	spawn(t, testLoop(t, 1), function(func(p *Proc) error {
		_, waker := p.RecvOrSleep(&m)
		_ = p.SendMsg(nil, buf.Clone([]byte("x")), nil)
		got, _ := p.RecvOrSleep(&m)
		slept <- waker != nil && got
		return nil
	}))
	if !<-slept || !bytes.Equal(m.Cell.Handle().Bytes(), []byte("x")) {
		t.Error("the receive went the long way")
	}
}
