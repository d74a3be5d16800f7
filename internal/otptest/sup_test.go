package otptest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// trees runs scripts of kind sup. The name of a tree begins with t. A CHILD is
// ID:RESTART, and is a server unless ID is a tree declared before. With
// :stubborn after it, it hangs when it is stopped; with :deaf, it carries on.
// Starts and stops share one lane, so their order is compared. A step whose T
// or ID is not running does nothing.
//
//	tree T STRATEGY MAX[:SECONDS] CHILD...   declare
//	start T; shutdown T
//	exit ID REASON; kill ID
//	fail ID N                                the next N starts fail
//	add T CHILD; terminate T ID; restart T ID
//	remove T ID                              terminate, and on OTP delete_child
//	stranger T                               a process links to T, and crashes
//	interrupt T ID                           kill ID; stop T in its replacement's Init
//	wait MS
type trees struct {
	*world
	defs     map[string]sup.Tree
	refusals map[string]int
}

func newTrees(w *world) trees { return trees{w, map[string]sup.Tree{}, map[string]int{}} }

var (
	strategies = map[string]sup.Strategy{"one_for_one": sup.OneForOne, "one_for_all": sup.OneForAll, "rest_for_one": sup.RestForOne}
	restarts   = map[string]sup.Restart{"permanent": sup.Permanent, "transient": sup.Transient, "temporary": sup.Temporary}
)

func (w trees) step(op string, args []string) {
	switch op {
	case "tree":
		w.declare(args[0], args[1], args[2], args[3:])
	case "start":
		pid, _, err := w.driver.StartMonitor(w.defs[args[0]], proc.WithName(args[0]))
		if err != nil {
			w.answer(err)
		}
		w.enter(args[0], pid)
	case "fail":
		w.locked(func() { w.refusals[args[0]] = number(args[1]) })
	case "wait":
		time.Sleep(time.Duration(number(args[0])) * time.Millisecond)
	default:
		if pid, ok := proc.Whereis(w.driver.Loop(), args[0]); ok {
			w.act(op, pid, args[1:])
		}
	}
	time.Sleep(time.Second / 10) // long enough to kill the stubborn
}

func (w trees) act(op string, pid proc.PID, args []string) {
	switch op {
	case "exit":
		looptest.OK(w.t, pid.SendValue(args[0]))
	case "kill":
		pid.Kill()
	case "shutdown":
		pid.Stop(nil)
	case "stranger":
		looptest.Start(w.t, w.driver, proc.Func(func(p *proc.Proc) error { return cmp.Or(p.Link(pid), errBoom) }))
	case "interrupt":
		child, _ := proc.Whereis(w.driver.Loop(), args[0])
		child.Kill()
		synctest.Wait()
		pid.Stop(nil)
	case "add":
		_, err := sup.StartChild(w.driver, pid, w.child(args[0]))
		w.answer(err)
	case "remove", "terminate":
		w.answer(sup.StopChild(w.driver, pid, args[0]))
	case "restart":
		_, err := sup.RestartChild(w.driver, pid, args[0])
		w.answer(err)
	default:
		w.t.Errorf("unknown step %q", op)
	}
}

func (w trees) answer(err error) {
	w.log("answer", map[bool]string{true: "ok", false: "error"}[err == nil])
}

func (w trees) report() {
	for id := range w.defs {
		if !w.alive(id) {
			continue
		}
		children, err := sup.Children(w.driver, proc.Named(w.driver.Loop(), id))
		looptest.OK(w.t, err)
		var running []string
		for _, c := range children {
			if c.PID != (proc.PID{}) {
				running = append(running, c.ID)
			}
		}
		slices.Sort(running)
		w.log(append([]string{id, "has"}, running...)...)
	}
}

func (w trees) declare(id, strategy, limit string, children []string) {
	most, seconds, timed := strings.Cut(limit, ":")
	t := sup.Tree{Strategy: strategies[strategy], MaxRestarts: number(most), Within: time.Hour}
	if t.MaxRestarts == 0 {
		t.MaxRestarts = sup.NoRestarts
	}
	if timed {
		t.Within = time.Duration(number(seconds)) * time.Second
	}
	for _, c := range children {
		t.Children = append(t.Children, w.child(c))
	}
	w.defs[id] = t
}

func (w trees) child(word string) sup.Child {
	parts := strings.Split(word, ":")
	id := parts[0]
	c := sup.Child{ID: id, Name: id, Restart: restarts[parts[1]], Spec: w.server(id)}
	if t, ok := w.defs[id]; ok {
		c.Spec = t
	} else if len(parts) > 2 {
		c.Shutdown = 5 * time.Millisecond
		c.Spec = proc.Init(func(*proc.Proc) (proc.Body, error) { return proc.Func(stubborn), w.begin(id) })
	}
	return c
}

func stubborn(p *proc.Proc) error {
	_, err := p.RecvMatch(context.WithoutCancel(p), nil)
	return err
}

func (w trees) server(id string) proc.Spec {
	return svr.Def[string]{
		Init: func(p *proc.Proc) (string, error) {
			// Taking time lets starts that wrongly overlap show, and a stop come between.
			if err := p.Sleep(time.Microsecond); err != nil {
				return id, err
			}
			return id, w.begin(id)
		},
		Info: func(_ string, _ *proc.Proc, m proc.Msg) error { return fail(m.Value.(string)) },
		Terminate: func(_ string, _ *proc.Proc, reason error) {
			if w.isStrict() || !errors.Is(reason, xtc.ErrKilled) {
				w.log("*", "stop", id, w.word(reason))
			}
		},
	}
}

func (w trees) begin(id string) (err error) {
	event := "start"
	w.locked(func() {
		if w.refusals[id] > 0 {
			w.refusals[id]--
			event, err = "refuse", errBoom
		}
	})
	w.log("*", event, id)
	return err
}
