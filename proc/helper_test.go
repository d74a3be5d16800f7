package proc_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

var quiet = xtc.WithLogger(slog.New(slog.DiscardHandler))

// deaf never receives, and ends when it is stopped.
var deaf proc.Func = func(p *proc.Proc) error {
	<-p.Done()
	return nil
}

// An order is code for obey to run.
type order = func(p *proc.Proc) error

// obey runs the orders that it is sent, and drops other mail.
var obey proc.Handler = func(p *proc.Proc, m proc.Msg) error {
	m.Release()
	if f, ok := m.Value.(order); ok {
		return f(p)
	}
	return nil
}

func returning(err error) order { return func(*proc.Proc) error { return err } }

// asFunc is h as a receive loop.
func asFunc(h proc.Handler) proc.Func {
	return func(p *proc.Proc) error {
		for {
			m, err := p.Recv()
			if err == nil {
				err = h(p, m)
			}
			if err != nil {
				return err
			}
		}
	}
}

// A kind is one of the ways to run a handler's code.
type kind func(proc.Handler) proc.Spec

var kinds = map[string]kind{
	"Handler": func(h proc.Handler) proc.Spec { return h },
	"Func":    func(h proc.Handler) proc.Spec { return asFunc(h) },
	"Init": func(h proc.Handler) proc.Spec {
		return proc.Init(func(*proc.Proc) (proc.Body, error) { return h, nil })
	},
	"WithGoroutine": func(h proc.Handler) proc.Spec { return ownGoroutine{h} },
}

// eachKind runs f in a bubble for each kind of process.
func eachKind(t *testing.T, f func(t *testing.T, p *proc.Proc, as kind)) {
	for name, as := range kinds {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) { f(t, p, as) })
		})
	}
}

func watch(t *testing.T, p *proc.Proc, s proc.Spec, opts ...proc.Option) proc.PID {
	t.Helper()
	pid, _, err := p.StartMonitor(s, opts...)
	lt.OK(t, err)
	return pid
}

func reasonOf(t *testing.T, p *proc.Proc, pid proc.PID) error {
	t.Helper()
	m, err := p.RecvMatch(p, func(m proc.Msg) bool {
		d, ok := m.Value.(proc.Down)
		return ok && d.PID == pid
	})
	lt.OK(t, err)
	return m.Value.(proc.Down).Reason
}

func next(t *testing.T, p *proc.Proc) proc.Msg {
	t.Helper()
	m, err := p.RecvTimeout(lt.Patience)
	lt.OK(t, err)
	return m
}

// noMail lets the bubble settle and checks that p's mailbox is empty.
func noMail(t *testing.T, p *proc.Proc) {
	t.Helper()
	synctest.Wait()
	if m, err := p.RecvTimeout(0); !errors.Is(err, xtc.ErrTimeout) {
		t.Fatalf("got %+v, %v; want no mail", m.Value, err)
	}
}

// hold keeps an obeying process busy until the result is called.
func hold(t *testing.T, pid proc.PID) (release func()) {
	t.Helper()
	gate := make(chan struct{})
	lt.OK(t, pid.SendValue(func(*proc.Proc) error {
		<-gate
		return nil
	}))
	synctest.Wait()
	return func() { close(gate) }
}

func exited(t *testing.T, p *proc.Proc) proc.PID {
	t.Helper()
	pid := lt.Start(t, p, proc.Func(returning(nil)))
	lt.OK(t, pid.Wait(p))
	return pid
}

// logged checks that the loop's log is one record with all of parts, or empty if
// there are none.
func logged(t *testing.T, p *proc.Proc, parts ...string) {
	t.Helper()
	log := lt.Log(p.Loop())
	if len(log) != min(len(parts), 1) {
		t.Fatalf("log has %d records: %q", len(log), log)
	}
	for _, part := range parts {
		if !strings.Contains(log[0], part) {
			t.Fatalf("log lacks %q: %s", part, log[0])
		}
	}
}
