package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	xchan "github.com/goxtc/goxtc/chan"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

// receiver handles jobs as a Handler or as a Func.
func receiver(l *ledger, name string) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		r := sim.Rand(p)
		l.hold(p, name, r)
		handle := func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			l.handleInOrder(name, jobIn(m.Buf))
			return p.Sleep(tick(r))
		}
		if r.IntN(2) == 0 {
			return proc.Handler(handle), nil
		}
		return proc.Func(func(p *proc.Proc) error {
			for {
				m, err := p.Recv()
				if err == nil {
					err = handle(p, m)
				}
				if err != nil {
					return err
				}
			}
		}), nil
	})
}

// mailScenario sends in every way that wants no answer, to small mailboxes of processes
// that are killed, stopped and replaced.
func mailScenario(p *proc.Proc, l *ledger) {
	r := sim.Rand(p)
	top := l.start(p, tree(r, child(r, "plain", receiver(l, "plain")), child(r, "server", server(l, "server", 0)), child(r, "gate", gate(l, "gate"))))
	l.wait(p, l.spawn(p, 3, func(p *proc.Proc, id byte, r *rand.Rand) {
		for seq := range byte(5) {
			j, name := job{id, seq}, oneOf(r, "plain", "server", "gate")
			b, to := j.buf(), proc.Named(p.Loop(), name)
			pid, _ := proc.Whereis(p.Loop(), name)
			ctx, cancel := patience(p, r)
			var err error
			switch pause(r); {
			case r.IntN(2) == 0 && name != "plain":
				err = echo.Cast(ctx, to, b)
			case r.IntN(2) == 0 || pid == proc.PID{}:
				err = proc.SendWait(ctx, to, proc.Msg{Buf: b})
			default:
				err = p.SendOwned(pid, b)
			}
			cancel()
			if l.sent(name, j, err); err != nil {
				l.takeBack(b, j)
			}
			if r.IntN(10) == 0 {
				pid.Stop(nil)
			}
		}
	})...)
	if r.IntN(2) == 0 {
		l.recover(p)
	}
	l.finish(p, top)
	l.balance(p)
}

// groupScenario publishes while members join, leave and die.
func groupScenario(p *proc.Proc, l *ledger) {
	g := pg.Named(p.Loop(), "topic")
	in := map[proc.PID]bool{} // as each member last chose
	members := l.spawn(p, 3, func(p *proc.Proc, _ byte, r *rand.Rand) {
		for {
			if !in[p.Self()] {
				pause(r)
				l.ok(g.Join(p.Self()))
				in[p.Self()] = true
			}
			m, err := p.Recv()
			if err != nil {
				return
			}
			j, ok := m.Value.(job)
			if !ok {
				j = jobIn(m.Buf)
			}
			m.Release()
			if l.handleInOrder(p.Self().String(), j); r.IntN(4) == 0 {
				g.Leave(p.Self())
				in[p.Self()] = false
				l.saw("left", p.Self())
			}
		}
	}, proc.WithMailboxCap(2))
	publish := func(p *proc.Proc, j job, r *rand.Rand) (report pg.Report) {
		switch pause(r); r.IntN(3) {
		case 0:
			report = g.Send(p, []byte{j.sender, j.seq})
		case 1:
			report = g.SendOwned(p, j.buf())
		default:
			report = g.SendValue(p, j)
		}
		l.accepted += report.Sent
		for _, f := range report.Failed {
			l.sent(f.PID.String(), j, f.Err)
		}
		return report
	}
	l.wait(p, l.spawn(p, 2, func(p *proc.Proc, id byte, r *rand.Rand) {
		for seq := range byte(5) {
			publish(p, job{id, seq}, r)
		}
	})...)
	l.recover(p)
	living := p.Loop().Stats().Procs - 1
	report := publish(p, job{sender: 9}, sim.Rand(p))
	l.require(report.Sent == living && report.Failed == nil, "%d members live, but the report is %+v", living, report)
	l.finish(p, members...)
	l.require(len(g.Members()) == 0, "%v have exited and are still members", g.Members())
	l.balance(p)
}

// pumpScenario pumps a queue and a broadcast into processes that die or stop their pumps.
func pumpScenario(p *proc.Proc, l *ledger) {
	q, err := xchan.NewQueue[xtc.Buf](3)
	l.ok(err)
	news, err := xchan.NewBroadcast[int](2)
	l.ok(err)
	consume := func(p *proc.Proc, _ byte, r *rand.Rand) {
		pause(r)
		stop, err := q.Pump(p.Self(), 1+r.IntN(3))
		for err == nil {
			var it xchan.Item[xtc.Buf]
			if it, err = proc.RecvAs[xchan.Item[xtc.Buf]](p, xtc.Forever); err != nil {
				return
			} else if it.Err != nil {
				l.saw("end", p.Self())
				return
			}
			l.handle("queue", jobIn(it.Value))
			it.Value.Release()
			if pause(r); r.IntN(4) == 0 {
				stop()
				_, err = p.RecvTimeout(tick(r))
				l.require(err != nil, "an Item came after the pump's stop")
				stop, err = q.Pump(p.Self(), 1)
			}
		}
	}
	consumers := l.spawn(p, 3, consume)
	sub, published, next := news.Subscribe(), 0, 0
	subscribe := func(p *proc.Proc, _ byte, r *rand.Rand) {
		for _, err := sub.Pump(p.Self(), 2); err == nil; pause(r) {
			it, err := proc.RecvAs[xchan.Item[int]](p, xtc.Forever)
			if err != nil || it.Err != nil {
				return
			}
			l.require(it.Value == next+int(it.Missed), "got %d with %d missed, after %d", it.Value, it.Missed, next-1)
			if next = it.Value + 1; it.Missed > 0 {
				l.saw("missed", it.Value, it.Missed)
			}
		}
	}
	subscriber := l.spawn(p, 1, subscribe)
	l.wait(p, l.spawn(p, 2, func(p *proc.Proc, id byte, r *rand.Rand) {
		for seq := range byte(5) {
			j := job{id, seq}
			b := j.buf()
			ctx, cancel := context.WithTimeout(p, 3*time.Millisecond) // every consumer may be dead
			pause(r)
			err := q.Send(ctx, b)
			cancel()
			if l.sent("queue", j, err); err != nil {
				l.takeBack(b, j)
			}
			l.ok(news.Send(published))
			published++
		}
	})...)
	q.Close()
	news.Close()
	l.wait(p, slices.Concat(consumers, subscriber)...)
	if l.recover(p); q.Len() > 0 {
		l.saw("left over", q.Len())
	}
	l.wait(p, slices.Concat(l.spawn(p, 1, consume), l.spawn(p, 1, subscribe))...)
	l.finish(p)
	l.require(next == published, "the subscription ended at %d of %d", next, published)
	l.require(l.accepted == len(l.handled), "%d values were sent and %d received", l.accepted, len(l.handled))
	l.balance(p)
}

// tieScenario links, monitors and sets timers among processes that keep exiting.
func tieScenario(p *proc.Proc, l *ledger) {
	reasons := map[proc.PID]error{}
	var mortals []proc.PID
	for i := range 4 {
		pid, err := proc.Spawn(p, func(p *proc.Proc) error {
			p.AtExit(func(reason error) { reasons[p.Self()] = reason })
			r := sim.Rand(p)
			p.Every(time.Hour, nil) // must end with the process
			if i == 0 || p.Link(mortals[r.IntN(i)]) != nil {
				_ = p.Sleep(tick(r) + tick(r))
				return oneOf(r, nil, fmt.Errorf("crash of %v", p.Self()))
			}
			if p.Sleep(tick(r)+tick(r)) != nil && !errors.Is(context.Cause(p), xtc.ErrKilled) {
				l.saw("stopped by link", p.Self(), context.Cause(p))
			}
			return nil
		})
		l.ok(err)
		mortals = append(mortals, pid)
	}
	l.wait(p, l.spawn(p, 2, func(p *proc.Proc, _ byte, r *rand.Rand) {
		p.TrapExits(true)
		owed := map[any]bool{} // by MonitorRef, linked PID or number of the timer
		for i, pid := range mortals {
			pause(r)
			ref := p.Monitor(pid)
			timer, due := p.After(tick(r), i), true
			if owed[ref] = true; p.Link(pid) == nil {
				owed[pid] = true
			}
			if pause(r); r.IntN(4) == 0 {
				p.Demonitor(ref)
				timer.Stop()
				delete(owed, ref)
				due = false
			}
			if due {
				owed[i] = true
			}
		}
		for {
			m, err := p.RecvTimeout(time.Second)
			if err != nil {
				l.require(len(owed) == 0 || p.Err() != nil, "%v never got %v", p.Self(), owed)
				return
			}
			key := m.Value
			switch v := m.Value.(type) {
			case proc.Down:
				if key = v.Ref; errors.Is(v.Reason, xtc.ErrNoProc) {
					l.saw("late monitor", v.PID)
				} else if reason, ran := reasons[v.PID]; ran {
					l.require(errors.Is(v.Reason, reason), "Down says %v, not %v", v.Reason, reason)
					l.saw("down", v.PID, v.Reason)
				}
			case proc.Exit:
				key = v.PID
				l.saw("exit", v.PID, v.Reason)
			default:
				l.saw("tick", v)
			}
			l.require(owed[key], "%v got %+v twice, or after withdrawing it", p.Self(), m.Value)
			delete(owed, key)
		}
	})...)
	l.wait(p, mortals...)
	l.finish(p)
	l.balance(p)
}
