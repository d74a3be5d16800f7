package xproc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// roleEnv makes the test binary one of roles, in place of running tests.
const roleEnv = "XPROC_TEST_ROLE"

var (
	roles      = map[string]func(){}
	errOurs    = errors.New("our own error")
	errUnknown = errors.New("an error that is not in the Encoding")
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleEnv); role != "" {
		must(os.Unsetenv(roleEnv))
		roles[role]()
		os.Exit(0)
	}
	serveEntries()
	must(os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")) // or each child lingers
	goleak.VerifyTestMain(m)
}

func serveEntries() { xproc.Main(worker, script, relay, greeter, teller) }

func must(err error) {
	if err != nil {
		panic(err)
	}
}

type point struct{ X, Y int }

var encoding = node.Encoding{Types: []node.Type{node.NewType[point]("point")}, Errors: []error{errOurs}}

var (
	osPID  = svr.NewMethod[struct{}, int]("pid")
	echo   = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
	do     = svr.NewMethod[string, string]("do")
	ask    = svr.NewMethod[proc.PID, int]("ask")
	nested = svr.NewMethod[struct{}, proc.PID]("nested")
)

// worker tells its argument of its PID and its end, and returns all mail to its sender.
var worker = xproc.NewEntry("worker", workerSpec).WithEncoding(encoding)

func workerSpec(watcher proc.PID) proc.Spec {
	type state = *proc.Proc
	return svr.Def[state]{
		Init: func(p *proc.Proc) (state, error) {
			if watcher == (proc.PID{}) {
				return p, nil
			}
			p.AtExit(func(error) { must(p.SendValue(watcher, "cleaned up")) })
			return p, p.SendValue(watcher, p.Self())
		},
		Routes: []svr.Route[state]{
			svr.Handle(osPID, func(state, context.Context, struct{}) (int, error) { return os.Getpid(), nil }),
			svr.Handle(echo, func(_ state, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
			svr.Handle(do, func(p state, _ context.Context, what string) (string, error) { return act(p, watcher, what) }),
			svr.Handle(ask, func(_ state, ctx context.Context, whom proc.PID) (int, error) {
				return osPID.Call(ctx, whom, struct{}{})
			}),
			svr.Handle(nested, func(p state, _ context.Context, _ struct{}) (proc.PID, error) {
				return xproc.NewEntry[proc.PID]("worker", nil).Spec(proc.PID{}, xproc.Config{}).Start(p)
			}),
		},
		Info: func(_, p *proc.Proc, m proc.Msg) error { return proc.SendWait(p, m.From, m) },
	}
}

// script acts in its Init, or with "then " at once after it.
var script = xproc.NewEntry("script", func(what string) proc.Spec {
	return proc.Init(func(p *proc.Proc) (_ proc.Body, err error) {
		later, found := strings.CutPrefix(what, "then ")
		if !found {
			_, err = act(p, proc.PID{}, what)
		}
		return proc.Func(func(p *proc.Proc) error {
			_, err := act(p, proc.PID{}, later)
			return err
		}), err
	})
}).WithEncoding(encoding)

// relay's Spec starts a helper with its options before the process that it returns.
var relay = xproc.NewEntry("relay", func(struct{}) proc.Spec { return twoStarts{} })

type twoStarts struct{}

func (twoStarts) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	if _, err := proc.Spawn(ctx, func(*proc.Proc) error { return nil }, opts...); err != nil {
		return proc.PID{}, err
	}
	return workerSpec(proc.PID{}).Start(ctx)
}

func act(p *proc.Proc, watcher proc.PID, what string) (string, error) {
	switch verb, rest, _ := strings.Cut(what, " "); verb {
	case "fail":
		return "", errOurs
	case "done":
		return "", proc.ErrDone
	case "panic":
		panic("boom")
	case "exit":
		fmt.Fprintf(os.Stderr, "%s\nlast words\n", strings.Repeat("chatter\n", 2000))
		os.Exit(11)
	case "exit0":
		os.Exit(0)
	case "crash":
		go panic("outside any process")
		time.Sleep(time.Hour)
	case "hang":
		_ = p.SendValue(watcher, "hanging")
		time.Sleep(time.Hour)
	case "sleep":
		time.Sleep(50 * time.Millisecond)
	case "print":
		fmt.Println("to stdout")
		fmt.Fprintln(os.Stderr, "to stderr")
	case "stray":
		_, err := proc.Spawn(p, func(*proc.Proc) error { time.Sleep(time.Hour); return nil })
		return "", err
	case "sh":
		out, err := exec.Command("sh", "-c", rest).Output()
		return string(out), err
	}
	return "", nil
}

// again returns the test binary as a command, in a role if that is not empty.
func again(role string) *exec.Cmd {
	path, err := os.Executable()
	must(err)
	cmd := exec.Command(path)
	cmd.Env = append(os.Environ(), roleEnv+"="+role)
	cmd.Stderr = io.Discard
	return cmd
}

// quiet runs the test binary with its stderr discarded.
var quiet = xproc.Config{Command: func() *exec.Cmd { return again("") }}

// run is lt.Run in parallel with other tests, and with every wait bounded.
func run(t *testing.T, f func(p *proc.Proc)) {
	t.Helper()
	t.Parallel()
	runAlone(t, f)
}

func runAlone(t *testing.T, f func(p *proc.Proc)) {
	t.Helper()
	lt.Run(t, func(p *proc.Proc) {
		limit := time.AfterFunc(lt.Patience, func() { p.Self().Stop(errors.New("the test hangs")) })
		defer limit.Stop()
		f(p)
	})
}

// watch starts s under a monitor.
func watch(t *testing.T, p *proc.Proc, s proc.Spec, opts ...proc.Option) proc.PID {
	t.Helper()
	pid, _, err := p.StartMonitor(s, opts...)
	lt.OK(t, err)
	return pid
}

func down(t *testing.T, p *proc.Proc) error {
	t.Helper()
	return lt.Recv[proc.Down](t, p).Reason
}

func as[E error](t *testing.T, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want a %T", err, e)
	}
	return e
}

func contains(t *testing.T, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Fatalf("got %q, want %q in it", fmt.Sprint(got), want)
	}
}

func pidOf(t *testing.T, p *proc.Proc, to proc.Addr) int {
	t.Helper()
	pid, err := osPID.Call(p, to, struct{}{})
	lt.OK(t, err)
	return pid
}

// finish runs cmd, for a bounded time.
func finish(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	defer time.AfterFunc(lt.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	return cmd.Wait()
}

// A record is a writer for several goroutines.
type record struct {
	mu sync.Mutex
	b  strings.Builder
}

func (r *record) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.b.Write(p)
}

func (r *record) String() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.b.String()
}
