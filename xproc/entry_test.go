package xproc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

var nobody proc.PID

func TestMailCrossesBothWays(t *testing.T) {
	run(t, func(p *proc.Proc) {
		w := watch(t, p, worker.Spec(p.Self(), xproc.Config{}), proc.WithName("w"))
		m, err := p.Recv()
		lt.OK(t, err)
		lt.Equal(t, m.From, w)
		lt.Equal(t, m.Value, any(w)) // from its Init
		if pidOf(t, p, proc.Named(p.Loop(), "w")) == os.Getpid() {
			t.Error("it runs in the parent")
		}
		lt.OK(t, p.SendValue(w, point{1, 2}))
		lt.Equal(t, lt.Recv[point](t, p), point{1, 2})
		lt.Is(t, p.SendValue(w, struct{ X int }{}), node.ErrCannotCross)
		_, err = do.Call(p, w, "fail")
		lt.Is(t, err, errOurs)

		big := bytes.Repeat([]byte("0123456789"), 2<<20) // over a connection's usual limit
		back, err := echo.Call(p, w, xtc.Clone(big))
		lt.OK(t, err)
		lt.Equal(t, bytes.Equal(back.Bytes(), big), true)
		back.Release()

		w.Stop(nil)
		for _, want := range []string{"cleaned up", "down"} {
			m, err := p.Recv()
			lt.OK(t, err)
			if d, ok := m.Value.(proc.Down); ok {
				lt.Equal(t, d.Reason, xtc.ErrShutdown)
				m.Value = "down"
			}
			lt.Equal(t, m.Value, any(want))
		}
		lt.Is(t, p.Send(w, nil), xtc.ErrNoProc)
	})
}

func TestPIDsOfOtherProcesses(t *testing.T) {
	run(t, func(p *proc.Proc) {
		a := lt.Start(t, p, worker.Spec(nobody, quiet))
		local := lt.Start(t, p, workerSpec(nobody))
		sibling := lt.Start(t, p, relay.Spec(struct{}{}, quiet))
		grandchild, err := nested.Call(p, sibling, struct{}{})
		lt.OK(t, err)
		seen := map[int]bool{pidOf(t, p, a): true}
		for _, other := range []proc.PID{local, sibling, grandchild} {
			got, err := ask.Call(p, a, other)
			lt.OK(t, err)
			lt.Equal(t, got, pidOf(t, p, other))
			seen[got] = true
		}
		lt.Equal(t, len(seen), 4)
	})
}

func TestGroupMember(t *testing.T) {
	run(t, func(p *proc.Proc) {
		w := watch(t, p, worker.Spec(nobody, quiet))
		g := pg.Named(p.Loop(), "g")
		lt.OK(t, g.Join(w))
		_ = g.SendValue(p, "all")
		lt.Equal(t, lt.Recv[string](t, p), "all")
		w.Kill()
		lt.Equal(t, down(t, p), xtc.ErrKilled)
		lt.Equal(t, len(g.Members()), 0)
	})
}

func TestMailboxAndDrainAreTheRoots(t *testing.T) {
	run(t, func(p *proc.Proc) {
		w := watch(t, p, worker.Spec(nobody, quiet), proc.WithMailboxCap(4))
		lt.OK(t, do.Cast(p, w, "sleep"))
		const n = 200
		for i := range n {
			lt.OK(t, proc.SendWait(p, w, proc.Msg{Value: i}))
		}
		w.Stop(nil)
		for i := range n {
			lt.Equal(t, lt.Recv[int](t, p), i)
		}
		lt.Equal(t, down(t, p), xtc.ErrShutdown)

		w = watch(t, p, worker.Spec(p.Self(), quiet), proc.WithMailboxCap(4))
		lt.OK(t, do.Cast(p, w, "hang"))
		lt.Equal(t, lt.Recv[string](t, p), "hanging")
		accepted := 0
		for ; p.SendValue(w, 0) == nil && accepted < n; accepted++ {
		}
		if lt.Is(t, p.SendValue(w, 0), xtc.ErrFull); accepted < 3 || accepted > 4 {
			t.Errorf("a mailbox of 4 took %d", accepted)
		}
		w.Kill()
		lt.Equal(t, down(t, p), xtc.ErrKilled)
	})
}

func TestReasonOfARootThatExitsAtOnce(t *testing.T) {
	run(t, func(p *proc.Proc) {
		reason := func(what string) error {
			watch(t, p, script.Spec("then "+what, quiet))
			return down(t, p)
		}
		for range 3 {
			lt.Equal(t, reason("nothing"), nil)
			lt.Equal(t, reason("fail"), errOurs)
		}
		crash := as[*proc.PanicError](t, reason("panic"))
		lt.Equal(t, crash.Value, any("boom"))
		contains(t, string(crash.Stack), "main_test.go")
	})
}

func TestFailedStart(t *testing.T) {
	run(t, func(p *proc.Proc) {
		p.TrapExits(true)
		failure := func(s proc.Spec) error {
			_, _, err := p.StartMonitor(s, proc.WithName("s"), proc.WithLink())
			return err
		}
		lt.Equal(t, failure(script.Spec("fail", quiet)), errOurs)
		lt.Is(t, failure(script.Spec("done", quiet)), proc.ErrDone)
		lt.Equal(t, as[*proc.PanicError](t, failure(script.Spec("panic", quiet))).Value, any("boom"))
		lt.Equal(t, as[*xproc.ExitError](t, failure(script.Spec("exit", quiet))).Code, 11)

		err := failure(xproc.NewEntry[int]("absent", nil).Spec(0, quiet))
		lt.Is(t, err, xtc.ErrInvalid)
		contains(t, err, `"absent": its xproc.Main has the entries ["greeter" "relay"`)
		lt.Is(t, failure(xproc.NewEntry[int]("script", nil).Spec(0, quiet)), svr.ErrUnhandled)
		err = failure(xproc.NewEntry[chan int]("script", nil).Spec(nil, quiet))
		lt.Is(t, err, node.ErrCannotCross)
		contains(t, err, "chan int")

		with := func(cmd *exec.Cmd) proc.Spec {
			return script.Spec("", xproc.Config{Command: func() *exec.Cmd { return cmd }})
		}
		lt.Is(t, failure(with(exec.Command("xproc-no-such-program"))), exec.ErrNotFound)
		for _, s := range []proc.Spec{
			with(nil), xproc.NewEntry[int]("", nil).Spec(0, quiet),
			script.Spec("", xproc.Config{Grace: -1}), script.Spec("", xproc.Config{Timeout: -1}),
		} {
			lt.Is(t, failure(s), xtc.ErrInvalid)
		}

		ctx, cancel := context.WithTimeout(p, 100*time.Millisecond)
		defer cancel()
		_, err = script.Spec("hang", quiet).Start(ctx)
		lt.Is(t, err, xtc.ErrTimeout)

		_, err = p.RecvTimeout(0)
		lt.Is(t, err, xtc.ErrTimeout)
		lt.Equal(t, p.Loop().Stats().Procs, 1)
	})
}

func TestMainRefusesBadEntries(t *testing.T) {
	lt.Panics(t, func() { xproc.Main(worker, worker) })
	lt.Panics(t, func() { xproc.Main(xproc.NewEntry[int]("no spec", nil)) })
	lt.Panics(t, func() { xproc.Main(nil) })
}

func TestExitStatusAndCrash(t *testing.T) {
	run(t, func(p *proc.Proc) {
		die := func(how string) *xproc.ExitError {
			w := watch(t, p, worker.Spec(nobody, quiet))
			pid := pidOf(t, p, w)
			_, err := do.Call(p, w, how)
			lt.Equal(t, as[*svr.CallError](t, err).Started, true)
			e := as[*xproc.ExitError](t, down(t, p))
			lt.Equal(t, as[*proc.ExitError](t, err).Reason, error(e))
			lt.Is(t, e, xtc.ErrNodeDown)
			lt.Equal(t, e.OSPID, pid)
			lt.Equal(t, e.Signal, nil)
			return e
		}
		e := die("exit")
		lt.Equal(t, e.Error(), fmt.Sprintf(`xproc: child "worker" (pid %d): exit status 11: stderr ends "last words"`, e.OSPID))
		lt.Equal(t, e.Code, 11)
		lt.Equal(t, len(e.Stderr), 4096)
		lt.Equal(t, e.Crash, "")
		lt.Equal(t, die("exit0").Code, 0)
		e = die("crash")
		lt.Equal(t, e.Code, 2)
		lt.Equal(t, e.Crash, "panic: outside any process")
	})
}

func TestStop(t *testing.T) {
	run(t, func(p *proc.Proc) {
		w := watch(t, p, worker.Spec(nobody, quiet))
		w.Stop(errUnknown)
		lt.Equal(t, down(t, p), errUnknown)

		hasty := quiet
		hasty.Grace = 50 * time.Millisecond
		stuck := func(c xproc.Config) proc.PID {
			w := watch(t, p, worker.Spec(p.Self(), c))
			lt.OK(t, do.Cast(p, w, "hang"))
			lt.Equal(t, lt.Recv[string](t, p), "hanging")
			return w
		}
		stuck(hasty).Stop(nil)
		reason := down(t, p)
		lt.Is(t, as[*xproc.ExitError](t, reason), xtc.ErrKilled)
		contains(t, reason, "still running 50ms after its stop")

		// A link stops the root without the parent's help.
		w = stuck(hasty)
		lt.Start(t, p, proc.Func(func(p *proc.Proc) error { return errors.Join(p.Link(w), errOurs) }))
		lt.Is(t, down(t, p), xtc.ErrKilled)

		patient := quiet
		patient.Grace = xtc.Forever
		w = stuck(patient)
		w.Stop(nil)
		lt.OK(t, p.Sleep(20*time.Millisecond))
		w.Kill()
		lt.Equal(t, down(t, p), xtc.ErrKilled)

		watch(t, p, script.Spec("then stray", hasty)) // leaves a process that cannot be stopped
		lt.Equal(t, down(t, p), nil)
	})
}

func TestLinks(t *testing.T) {
	run(t, func(p *proc.Proc) {
		var w proc.PID
		lt.Start(t, p, proc.Init(func(q *proc.Proc) (_ proc.Body, err error) {
			w, err = worker.Spec(nobody, quiet).Start(q, proc.WithLink())
			p.Monitor(w)
			return proc.Func(func(*proc.Proc) error { return errOurs }), err
		}))
		lt.Equal(t, down(t, p), errOurs)

		p.TrapExits(true)
		w = lt.Start(t, p, worker.Spec(nobody, quiet), proc.WithLink())
		lt.OK(t, do.Cast(p, w, "exit"))
		exit := lt.Recv[proc.Exit](t, p)
		lt.Equal(t, exit.PID, w)
		lt.Equal(t, as[*xproc.ExitError](t, exit.Reason).Code, 11)

		w = lt.Start(t, p, worker.Spec(nobody, quiet), proc.WithLink())
		lt.OK(t, do.Cast(p, w, "panic"))
		lt.Equal(t, as[*proc.PanicError](t, lt.Recv[proc.Exit](t, p).Reason).Value, any("boom"))
		lt.OK(t, w.Wait(p))
		_, err := p.RecvTimeout(0)
		lt.Is(t, err, xtc.ErrTimeout)
	})
}

func TestSupervisedPool(t *testing.T) {
	run(t, func(p *proc.Proc) {
		tree := sup.Tree{MaxRestarts: 100}
		var members []proc.Addr
		for i := range 3 {
			name := strconv.Itoa(i)
			tree.Children = append(tree.Children, sup.Child{Name: name, Spec: worker.Spec(nobody, quiet)})
			members = append(members, proc.Named(p.Loop(), name))
		}
		top, pool := watch(t, p, tree), svr.NewPool(members...)
		seen := map[int]bool{}
		for range 3 {
			seen[pidOf(t, p, pool)] = true
		}
		lt.Equal(t, len(seen), 3)
		for _, how := range []string{"exit", "panic", "crash", "panic"} {
			_, err := do.Call(p, members[0], how)
			lt.Is(t, err, xtc.ErrNoProc)
			next := pidOf(t, p, members[0]) // waits for the restart
			lt.Equal(t, seen[next], false)
			seen[next] = true
		}
		top.Stop(nil)
		lt.Equal(t, down(t, p), xtc.ErrShutdown)
		lt.Equal(t, p.Loop().Stats().Procs, 1)
	})
}

// The root's exit is known in the child first, and calls are on their way meanwhile.
func TestCallsBehindAPanicGoToTheReplacement(t *testing.T) {
	run(t, func(p *proc.Proc) {
		lt.Start(t, p, sup.Tree{MaxRestarts: 100, Children: []sup.Child{{Name: "w", Spec: worker.Spec(nobody, quiet)}}})
		w := proc.Named(p.Loop(), "w")
		for range 3 {
			old := pidOf(t, p, w)
			lt.OK(t, do.Cast(p, w, "panic"))
			var answers []svr.Future[int]
			for range 300 {
				answers = append(answers, osPID.Go(p, w, struct{}{}))
			}
			for _, f := range answers {
				pid, err := f.Wait(p)
				lt.OK(t, err)
				lt.Equal(t, pid != old, true)
			}
		}
	})
}

func TestOutputGoesWhereTheCommandSays(t *testing.T) {
	run(t, func(p *proc.Proc) {
		var both strings.Builder // not safe for two goroutines
		watch(t, p, script.Spec("then print", xproc.Config{Command: func() *exec.Cmd {
			cmd := again("")
			cmd.Stdout, cmd.Stderr = &both, &both
			return cmd
		}}))
		lt.Equal(t, down(t, p), nil)
		lt.Equal(t, both.String(), "to stdout\nto stderr\n")
	})
}

func init() {
	start := func(s proc.Spec) {
		err := proc.Run(context.Background(), func(p *proc.Proc) error {
			pid, err := s.Start(p)
			return errors.Join(err, pid.Wait(p))
		})
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	roles["prints"] = func() {
		serveEntries()
		start(script.Spec("then print", xproc.Config{}))
	}
	roles["forgets"] = func() {
		fmt.Println("main")
		start(script.Spec("", xproc.Config{}))
	}
	roles["forgets, with a Command"] = func() {
		fmt.Println("main")
		start(script.Spec("", xproc.Config{Command: func() *exec.Cmd { return again("forgets, with a Command") }}))
	}
}

func TestWholePrograms(t *testing.T) {
	for role, want := range map[string][2]string{
		"prints":                  {"to stdout\n", "to stderr\n"},
		"forgets":                 {"main\n", `must call xproc.Main first, with the entry "script"`},
		"forgets, with a Command": {"main\nmain\n", "exit status 1: no answer from xproc.Main"},
	} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			var stdout, stderr record
			cmd := again(role)
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			lt.Equal(t, finish(cmd) == nil, role == "prints")
			lt.Equal(t, stdout.String(), want[0])
			contains(t, &stderr, want[1])
		})
	}
}
