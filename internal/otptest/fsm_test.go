package otptest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// machine runs scripts of kind fsm. It starts in state s0 and logs every
// callback in one lane. An event uses up the first rule that fits it, if any,
// so every script ends. A call that is not postponed is answered with the state.
//
//	on STATE|* EVENT ACTION...        add a rule
//	start; stop REASON
//	info WORD; cast WORD; call WORD
//	wait MS
//
// An EVENT is a WORD, init, enter or a TIMEOUT: state, event or a name. An
// ACTION is postpone, goto:STATE, insert:WORD, send:WORD (to its own mailbox),
// exit:REASON, TIMEOUT:MS or TIMEOUT:off.
type machine struct {
	*world
	rules [][]string
}

type statem = fsm.Machine[string, struct{}]

var (
	call = svr.NewMethod[string, string]("call")
	cast = svr.NewMethod[string, string]("cast")
)

func (w *machine) step(op string, args []string) {
	pid := w.pid("machine")
	switch {
	case op == "on":
		w.locked(func() { w.rules = append(w.rules, args) })
	case op == "start":
		w.start()
	case !w.alive("machine"):
	case op == "stop":
		pid.Stop(fail(args[0]))
	case op == "wait":
		time.Sleep(time.Duration(number(args[0])) * time.Millisecond)
	case op == "info":
		looptest.OK(w.t, pid.SendValue(args[0]))
	case op == "cast":
		looptest.OK(w.t, cast.Cast(w.driver, pid, args[0]))
	case op == "call":
		go func() {
			if state, err := call.Call(context.Background(), pid, args[0]); err != nil {
				w.log(args[0], "failed")
			} else {
				w.log(args[0], "answered", state)
			}
		}()
	default:
		w.t.Errorf("unknown step %q", op)
	}
}

func (*machine) report() {}

func (w *machine) start() {
	pid, _, err := w.driver.StartMonitor(fsm.Def[string, struct{}]{
		Init: func(m *statem) (string, struct{}, error) { return "s0", struct{}{}, apply(m, w.rule("s0", "init")) },
		Enter: func(m *statem, from string) error {
			w.log("*", m.State(), "enter", from)
			return apply(m, w.rule(m.State(), "enter"))
		},
		Handle:    w.handle,
		Terminate: func(m *statem, reason error) { w.log("*", m.State(), "terminate", w.word(reason)) },
	}, proc.WithName("machine"))
	looptest.OK(w.t, err)
	w.enter("machine", pid)
}

func (w *machine) handle(m *statem, ev fsm.Event) error {
	event, kind := ev.Name, "timeout"
	var reply svr.Reply[string]
	switch ev.Kind {
	case fsm.Info:
		event, kind = ev.Msg.Value.(string), "info"
	case fsm.Internal:
		event, kind = ev.Msg.Value.(string), "internal"
	case fsm.Request:
		kind = ev.Name
		event, reply, _ = fsm.Match(ev, map[string]*svr.Method[string, string]{"call": call, "cast": cast}[kind])
	case fsm.StateTimeout:
		event = "state"
	case fsm.EventTimeout:
		event = "event"
	}
	w.log("*", m.State(), event, kind)
	actions := w.rule(m.State(), event)
	if kind == "call" && !slices.Contains(actions, "postpone") {
		if err := reply.Send(m.State(), nil); err != nil {
			return err
		}
	}
	return apply(m, actions)
}

func (w *machine) rule(state, event string) (actions []string) {
	w.locked(func() {
		i := slices.IndexFunc(w.rules, func(r []string) bool { return r[1] == event && (r[0] == state || r[0] == "*") })
		if i >= 0 {
			actions = w.rules[i][2:]
			w.rules = slices.Delete(w.rules, i, i+1)
		}
	})
	return actions
}

func apply(m *statem, actions []string) error {
	for _, action := range actions {
		switch verb, arg, _ := strings.Cut(action, ":"); verb {
		case "exit":
			return fail(arg)
		case "goto":
			m.Goto(arg)
		case "postpone":
			m.Postpone()
		case "insert":
			m.Insert(arg)
		case "send":
			if err := m.Proc().Self().SendValue(arg); err != nil {
				return err
			}
		case "state":
			m.SetStateTimeout(duration(arg))
		case "event":
			m.SetEventTimeout(duration(arg))
		default:
			m.SetNamedTimeout(verb, duration(arg))
		}
	}
	return nil
}

func duration(ms string) time.Duration {
	if ms == "off" {
		return xtc.Forever
	}
	return time.Duration(number(ms)) * time.Millisecond
}
