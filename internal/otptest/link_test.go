package otptest

import (
	"context"
	"testing/synctest"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

// links runs scripts of kind link. A step whose A has exited does nothing.
//
//	spawn A
//	kill A; stop A REASON             exit/2 from outside
//	exit A REASON                     normal, shutdown, wrapped, boom or panic
//	spawn_link A B
//	spawn_monitor A B TAG REASON      B exits at once
//	trap A on|off
//	link A B; unlink A B              only when strict is a dead B linked to
//	monitor A B TAG; demonitor A TAG
//	send A B WORD
//	last_words A B WORD REASON        send, then exit
//	read A                            log A's mailbox, in a lane for each sender
type links struct{ *world }

type command struct {
	op   string
	args []string
}

func (w links) step(op string, args []string) {
	a := args[0]
	switch {
	case op == "spawn":
		w.driver.Monitor(w.spawn(w.driver, a))
	case !w.alive(a):
	case op == "kill":
		w.pid(a).Kill()
	case op == "stop" && args[1] == "normal":
		w.pid(a).Stop(nil)
	case op == "stop":
		w.pid(a).Stop(fail(args[1]))
	default:
		looptest.OK(w.t, w.pid(a).SendValue(command{op, args[1:]}))
		if op == "spawn_link" {
			synctest.Wait()
			w.driver.Monitor(w.pid(args[1]))
		}
	}
}

func (links) report() {}

func (w links) spawn(ctx context.Context, name string, opts ...proc.Option) proc.PID {
	pid := looptest.Start(w.t, ctx, proc.Func(func(p *proc.Proc) error {
		a := actor{w, p, name, map[proc.MonitorRef]string{}}
		for {
			m, err := p.RecvMatch(p, func(m proc.Msg) bool { _, ok := m.Value.(command); return ok })
			if err != nil {
				return err
			}
			if err := a.act(m.Value.(command)); err != nil {
				return err
			}
		}
	}), append(opts, proc.WithName(name))...)
	w.enter(name, pid)
	return pid
}

type actor struct {
	links
	p    *proc.Proc
	me   string
	tags map[proc.MonitorRef]string
}

func (a actor) act(c command) error {
	p, args := a.p, c.args
	switch c.op {
	case "exit":
		return fail(args[0])
	case "trap":
		p.TrapExits(args[0] == "on")
	case "send", "last_words":
		_ = p.SendValue(a.pid(args[0]), args[1]) // the receiver may have exited
		if c.op == "last_words" {
			return fail(args[2])
		}
	case "link":
		if a.isStrict() || a.alive(args[0]) {
			if err := p.Link(a.pid(args[0])); err != nil {
				a.log(a.me, "link", a.word(err))
			}
		}
	case "unlink":
		p.Unlink(a.pid(args[0]))
	case "monitor":
		a.tags[p.Monitor(a.pid(args[0]))] = args[1]
	case "demonitor":
		for ref, tag := range a.tags {
			if tag == args[0] {
				p.Demonitor(ref)
			}
		}
	case "spawn_link":
		a.spawn(p, args[0], proc.WithLink())
	case "spawn_monitor":
		pid, ref, err := p.StartMonitor(proc.Func(func(*proc.Proc) error { return fail(args[2]) }))
		a.enter(args[0], pid)
		a.tags[ref] = args[1]
		return err
	case "read":
		a.read()
	default:
		a.t.Errorf("unknown step %q", c.op)
	}
	return nil
}

func (a actor) read() {
	for m := range queued(a.p) {
		switch v := m.Value.(type) {
		case proc.Exit:
			a.log(a.name(v.PID), "exit", a.word(v.Reason))
		case proc.Down:
			a.log(a.name(v.PID), "down", a.tags[v.Ref], a.word(v.Reason))
		default:
			a.log(a.name(m.From), "mail", v.(string))
		}
	}
}
