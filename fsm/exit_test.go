package fsm_test

import (
	"errors"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var errBoom = errors.New("boom")

func TestFailedStart(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for field, d := range map[string]def{"Def.Init": {Handle: waitInA}, "Def.Handle": {Init: inA}} {
			_, err := d.Start(p)
			looptest.Is(t, err, xtc.ErrInvalid)
			looptest.Equal(t, strings.Contains(err.Error(), field), true)
		}
		b := xtc.Alloc(1)
		_, err := def{
			Init:      func(m *machine) (string, int, error) { m.Insert(b); return "", 0, errBoom },
			Handle:    waitInA,
			Terminate: func(*machine, error) { t.Error("Terminate ran") },
		}.Start(p)
		looptest.Is(t, err, errBoom)
		looptest.Panics(t, func() { b.Bytes() })
		_, err = def{Init: func(m *machine) (string, int, error) { m.Goto("b"); return inA(m) }, Handle: waitInA}.Start(p)
		looptest.Is(t, err, xtc.ErrInvalid)
	})
}

func TestExitFailsCallsAndReleasesWhatIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(m *machine) error
		want string
	}{
		"error": {func(*machine) error { return errBoom }, "boom"},
		"done":  {func(*machine) error { return proc.ErrDone }, ""},
		"Stop":  {func(*machine) error { return svr.Stop(nil) }, ""},
		"panic": {func(*machine) error { panic("boom") }, "panic: boom"},
		"kill":  {func(m *machine) error { m.Proc().Self().Kill(); return nil }, xtc.ErrKilled.Error()},
		"Enter": {func(m *machine) error { m.Goto("b"); return nil }, "boom"},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
				var held []xtc.Buf
				var terminated []error
				r := start(t, p, def{
					Handle: func(m *machine, ev fsm.Event) error {
						if ev.Name != "double" {
							m.Postpone()
							if b, _, ok := fsm.Match(ev, echo); ok {
								held = append(held, b)
							}
							return nil
						}
						fsm.Match(ev, double)
						held = append(held, xtc.Alloc(1))
						m.Insert(held[len(held)-1])
						return c.end(m)
					},
					Enter: func(m *machine, _ string) error {
						if m.State() == "b" {
							return errBoom
						}
						return nil
					},
					Terminate: func(_ *machine, reason error) { terminated = append(terminated, reason) },
				})
				r.send("info", func(m *machine) { m.SetNamedTimeout("not mail", 0) })
				looptest.OK(t, echo.Cast(p, r.pid, xtc.Alloc(1)))
				postponed, began := echo.Go(p, r.pid, xtc.Alloc(1)), time.Now()
				reason := r.exit(func() {
					_, err := double.Call(p, r.pid, 1)
					looptest.Is(t, err, xtc.ErrNoProc)
				})
				_, err := postponed.Wait(p)
				exit, _ := errors.AsType[*proc.ExitError](err)
				looptest.Equal(t, exit.Reason, reason)
				looptest.Equal(t, time.Since(began), 0)
				if reason == nil && c.want != "" || reason != nil && reason.Error() != c.want {
					t.Fatalf("exited with %v, want %q", reason, c.want)
				}
				looptest.Equal(t, len(terminated), 1)
				looptest.Equal(t, terminated[0], reason)
				looptest.Equal(t, p.Loop().Stats().Dropped, 4)
				looptest.Equal(t, len(held), 3)
				for _, b := range held {
					looptest.Panics(t, func() { b.Bytes() })
				}
				_, err = p.RecvTimeout(0)
				looptest.Is(t, err, xtc.ErrTimeout) // the calls left no Down
			})
		})
	}
}

func TestRefusedActions(t *testing.T) {
	const limit = 1 << 16
	insert := func(n int) act {
		return func(m *machine) {
			for range n {
				m.Insert(func(*machine) {})
			}
		}
	}
	name := func(n int) act {
		return func(m *machine) {
			for i := range n {
				m.SetNamedTimeout(strconv.Itoa(i), time.Hour)
			}
		}
	}
	for what, c := range map[string]struct {
		handle, enter act
		want          error
	}{
		"Goto in Enter":            {goTo("b"), goTo("c"), xtc.ErrInvalid},
		"Insert in Enter":          {goTo("b"), insert(1), xtc.ErrInvalid},
		"Postpone outside Handle":  {goTo("b"), (*machine).Postpone, xtc.ErrInvalid},
		"too many inserted events": {insert(limit + 1), nil, xtc.ErrLimit},
		"too many named timeouts":  {name(limit + 1), nil, xtc.ErrLimit},
		"too many postponed events": {func(m *machine) {
			for range limit + 3 {
				m.Proc().After(0, func(m *machine) { m.Postpone() })
			}
		}, nil, xtc.ErrLimit},
		"shutdown": {func(m *machine) { insert(limit)(m); name(limit)(m); m.Proc().Self().Stop(nil) }, nil, xtc.ErrShutdown},
	} {
		t.Run(what, func(t *testing.T) {
			looptest.Run(t, func(p *proc.Proc) {
				r := start(t, p, def{Enter: func(m *machine, _ string) error {
					if m.State() == "b" {
						c.enter(m)
					}
					return nil
				}}, proc.WithMailboxCap(2))
				reason := r.exit(func() { r.send(c.handle) })
				looptest.Is(t, reason, c.want)
				looptest.Equal(t, strings.HasSuffix(reason.Error(), what), true)
			})
		})
	}
}

func TestStopEndsAnEndlessChain(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		r := start(t, p, def{})
		var again act
		again = func(m *machine) {
			if m.Data++; m.Data == 100_000 { // past the limit, which is not on a chain's length
				_ = m.Proc().SendValue(p.Self(), "running")
			}
			m.Insert(again)
		}
		r.send(again)
		looptest.Recv[string](t, p)
		looptest.Is(t, r.exit(func() { r.pid.Stop(errBoom) }), errBoom)
	})
}

func TestDrainReplaysPostponedCalls(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA})
		answer := double.Go(p, r.pid, 2)
		r.send(func(m *machine) { _ = m.Proc().Sleep(time.Second) }, goTo("b"))
		looptest.Is(t, r.exit(func() { r.pid.Stop(nil) }), xtc.ErrShutdown)
		n, err := answer.Wait(p)
		looptest.OK(t, err)
		looptest.Equal(t, n, 4)
	})
}

func TestKeptPIDDoesNotKeepTheMachine(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{})
		var m weak.Pointer[machine]
		r.send(func(self *machine) { m = weak.Make(self); self.SetStateTimeout(time.Hour) })
		looptest.Is(t, r.exit(func() { r.pid.Stop(nil) }), xtc.ErrShutdown)
		synctest.Wait()
		looptest.Heap()
		looptest.Equal(t, m.Value(), nil)
		runtime.KeepAlive(r)
	})
}

func TestKindString(t *testing.T) {
	looptest.Equal(t, fsm.NamedTimeout.String(), "NamedTimeout")
	looptest.Equal(t, fsm.Kind(-1).String(), "Kind(-1)")
}
