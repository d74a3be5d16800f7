package sup_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

func TestMain(m *testing.M) {
	if os.Getenv(serviceEnv) != "" {
		service()
		return
	}
	goleak.VerifyTestMain(m)
}

var (
	errBoom = errors.New("boom")
	do      = svr.NewMethod[func(context.Context) error, proc.PID]("do")
)

// server is a Def whose one method runs its request and returns the server's PID.
func server(init func(p *proc.Proc) error) svr.Def[*proc.Proc] {
	return svr.Def[*proc.Proc]{
		Init: func(p *proc.Proc) (*proc.Proc, error) {
			if init == nil {
				return p, nil
			}
			return p, init(p)
		},
		Routes: []svr.Route[*proc.Proc]{svr.Handle(do, func(p *proc.Proc, ctx context.Context, f func(context.Context) error) (proc.PID, error) {
			if f == nil {
				return p.Self(), nil
			}
			return p.Self(), f(ctx)
		})},
	}
}

// A rig is a test in a bubble, with a trace of starts (+a) and exits (-a).
type rig struct {
	*testing.T
	p      *proc.Proc
	mu     sync.Mutex
	events []string
}

func bubble(t *testing.T, f func(r *rig)) {
	t.Helper()
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) { f(&rig{T: t, p: p}) })
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// expect checks the events since the last check.
func (r *rig) expect(want string) {
	r.Helper()
	synctest.Wait()
	r.mu.Lock()
	got := strings.Join(r.events, " ")
	r.events = nil
	r.mu.Unlock()
	lt.Equal(r, got, want)
}

// child is a traced server. Its init may be nil.
func (r *rig) child(name string, init func(p *proc.Proc) error) sup.Child {
	return sup.Child{Name: name, Spec: server(func(p *proc.Proc) error {
		r.note("+" + name)
		p.AtExit(func(error) { r.note("-" + name) })
		if init == nil {
			return nil
		}
		return init(p)
	})}
}

func (r *rig) children(names ...string) (all []sup.Child) {
	for _, name := range names {
		all = append(all, r.child(name, nil))
	}
	return all
}

// start starts a tree whose Down the test can wait for.
func (r *rig) start(t sup.Tree) proc.PID {
	r.Helper()
	pid, _, err := r.p.StartMonitor(t)
	lt.OK(r, err)
	return pid
}

func (r *rig) reason() error {
	r.Helper()
	return lt.Recv[proc.Down](r, r.p).Reason
}

func (r *rig) named(name string) proc.Addr { return proc.Named(r.p.Loop(), name) }

func (r *rig) pid(to proc.Addr) proc.PID {
	r.Helper()
	pid, err := do.Call(r.p, to, nil)
	lt.OK(r, err)
	return pid
}

// end makes the named server exit with reason, and lets the tree react.
func (r *rig) end(name string, reason error) {
	_, _ = do.Call(r.p, r.named(name), func(context.Context) error { return svr.Stop(reason) }) // it fails unless reason is nil
	synctest.Wait()
}

func (r *rig) list(tree proc.Addr) []sup.ChildInfo {
	r.Helper()
	infos, err := sup.Children(r.p, tree)
	lt.OK(r, err)
	return infos
}

func (r *rig) logged(text string) (lines []string) {
	for _, line := range lt.Log(r.p.Loop()) {
		if strings.Contains(line, text) {
			lines = append(lines, line)
		}
	}
	return lines
}

func contains(tb testing.TB, s string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(s, part) {
			tb.Fatalf("%q lacks %q", s, part)
		}
	}
}
