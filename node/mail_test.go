package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func logOf(e end) string { return strings.Join(lt.Log(e.loop), "") }

func TestMailFollowsARemoteNameInOrder(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		const n = 600
		note := svr.NewMethod[int, int]("note")
		var got []int
		d := server(nil, svr.Handle(note, func(_ struct{}, _ context.Context, i int) (int, error) {
			if got = append(got, i); i%29 == 0 {
				return 0, svr.Stop(nil)
			}
			return 0, nil
		}))
		w.far.start(t, sup.Tree{MaxRestarts: n, Children: []sup.Child{{Name: "a", Spec: d}}})
		to := w.near.Named(w.far.ID(), "a")
		for i := range n {
			switch {
			case i%97 == 96 || i == n-1:
				lt.OK(t, errOf(note.Call(p, to, i)))
			case i%5 == 0:
				note.Go(p, to, i)
			default:
				lt.OK(t, note.Cast(p, to, i))
			}
		}
		synctest.Wait()
		if len(got) != n || !slices.IsSorted(got) {
			t.Fatalf("got %d of %d: %v", len(got), n, got)
		}
		lt.Equal(t, w.near.loop.Stats().Dropped+w.far.loop.Stats().Dropped, 0)
	})
}

func TestACallGoesToWhoeverHasTheRemoteNameNow(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		w.far.start(t, server(func(context.Context) (int, error) { return 1, nil }), proc.WithName("a"))
		to := w.near.Named(w.far.ID(), "a")
		lt.Equal(t, must(run.Call(p, to, xtc.Buf{})), 1)
		proc.Unregister(w.far.loop, "a")
		_, err := run.Call(p, to, xtc.Buf{})
		lt.Is(t, err, xtc.ErrNoProc)
		started(t, err, false)
		w.far.start(t, server(func(context.Context) (int, error) { return 2, nil }), proc.WithName("a"))
		lt.Equal(t, must(run.Call(p, to, xtc.Buf{})), 2)
	})
}

func TestResolveAndSendWaitNoticeThatARemoteNameIsGivenUp(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, usual)
		w.far.start(t, proc.Handler(func(*proc.Proc, proc.Msg) error { return nil }), proc.WithName("a"))
		resolved, sentTo := w.near.Named(w.far.ID(), "a"), w.near.Named(w.far.ID(), "a")
		must(resolved.Resolve(p))
		lt.OK(t, proc.SendWait(p, sentTo, proc.Msg{}))
		proc.Unregister(w.far.loop, "a")
		time.Sleep(11 * time.Millisecond)
		_, err := resolved.Resolve(p)
		lt.Is(t, err, xtc.ErrNoProc)
		lt.Is(t, proc.SendWait(p, sentTo, proc.Msg{}), xtc.ErrNoProc)
	})
}

func TestBothNodesReportDroppedMail(t *testing.T) {
	for _, byName := range []bool{false, true} {
		bubble(t, func(t *testing.T, p *proc.Proc) {
			w := newPair(t, p, usual)
			pid := w.start(t, server(func(context.Context) (int, error) {
				time.Sleep(time.Second)
				return 0, svr.Stop(nil)
			}), proc.WithName("a"))
			var to proc.Addr = pid
			if byName {
				to = w.near.Named(w.far.ID(), "a")
			}
			lt.OK(t, run.Cast(p, to, xtc.Buf{}))
			for range 3 {
				lt.OK(t, echo.Cast(p, to, xtc.Clone([]byte("password"))))
			}
			lt.OK(t, p.Send(pid, []byte("password")))
			lt.OK(t, p.Sleep(time.Minute))
			for _, e := range []end{w.near, w.far} {
				log := logOf(e)
				lt.Equal(t, e.loop.Stats().Dropped, 4)
				lt.Equal(t, strings.Count(log, "mail dropped"), 1)
				lt.Equal(t, strings.Contains(log, "echo:3") && strings.Contains(log, "(message):1"), true)
				lt.Equal(t, strings.Contains(log, "password"), false)
			}
		})
	}
}

func TestTheSendersNodeLearnsOfACastThatNoRouteTakes(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for _, s := range []proc.Spec{server(nil), idle} {
			lt.OK(t, svr.NewMethod[int, int]("unknown").Cast(p, w.start(t, s), 1))
		}
		lt.OK(t, p.Sleep(time.Second))
		lt.Equal(t, strings.Count(logOf(w.near), "unknown:1"), 2)
		lt.Equal(t, w.near.loop.Stats().Dropped, 2)
	})
}

func TestMailThatABrokenLinkHadNotSentIsReported(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		to := w.start(t, server(nil))
		works(t, p, to)
		synctest.Wait()
		w.near.conn.sends.shut()
		lt.OK(t, double.Cast(p, to, 1)) // the writer holds this one
		synctest.Wait()
		for range 3 {
			lt.OK(t, echo.Cast(p, to, filled(1000)))
		}
		lt.OK(t, w.far.conn.Close())
		lt.OK(t, p.Sleep(time.Minute))
		lt.Equal(t, w.near.loop.Stats().Dropped, 3)
		lt.Equal(t, strings.Contains(logOf(w.near), `"mail dropped" count=3 methods=echo:3`), true)
		lt.Equal(t, strings.Contains(logOf(w.near), `"mail may be lost" count=1 `), true)
	})
}

func TestMailThatACloseCutsOffIsReported(t *testing.T) {
	for name, cut := range map[string]func(*proc.Proc, pair) error{
		"the sender's Close":    func(p *proc.Proc, w pair) error { return w.near.link.Close(p) },
		"the sender's Conn":     func(_ *proc.Proc, w pair) error { return w.near.conn.Close() },
		"the receiver's Close":  func(p *proc.Proc, w pair) error { return w.far.link.Close(p) },
		"the receiver's ending": func(p *proc.Proc, w pair) error { return w.far.loop.Shutdown(p) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, p *proc.Proc) {
				w := newPair(t, p, usual)
				to := w.start(t, server(nil))
				w.near.conn.sends.shut()
				lt.OK(t, double.Cast(p, to, 1)) // the writer holds it
				synctest.Wait()
				lt.OK(t, cut(p, w))
				lt.OK(t, p.Sleep(time.Minute))
				lt.Equal(t, strings.Contains(logOf(w.near), `"mail may be lost" count=1 `), true)
			})
		})
	}
}

func TestACloseThatLosesNothingLogsNothing(t *testing.T) {
	for _, bySender := range []bool{true, false} {
		bubble(t, func(t *testing.T, p *proc.Proc) {
			w := newPair(t, p, usual)
			lt.OK(t, double.Cast(p, w.start(t, server(nil)), 1))
			if bySender {
				lt.OK(t, w.near.link.Close(p))
			} else {
				synctest.Wait()
				lt.OK(t, w.far.loop.Shutdown(p))
			}
			lt.OK(t, p.Sleep(time.Minute))
			lt.Equal(t, logOf(w.near), "")
		})
	}
}

func TestARemoteControlErrorIsAFailure(t *testing.T) {
	for _, theirs := range []error{proc.ErrDone, xtc.ErrShutdown} {
		bubble(t, func(t *testing.T, p *proc.Proc) {
			w := newPair(t, p, usual)
			callee := w.start(t, server(func(context.Context) (int, error) { return 0, theirs }))
			for _, ask := range []proc.Func{
				func(p *proc.Proc) error { return errOf(run.Call(p, callee, xtc.Buf{})) },
				func(p *proc.Proc) error { return errOf(run.Go(p, callee, xtc.Buf{}).Wait(p)) },
			} {
				_, _, err := p.StartMonitor(ask)
				lt.OK(t, err)
				lt.Is(t, lt.Recv[proc.Down](t, p).Reason, theirs)
			}
			lt.Equal(t, strings.Count(logOf(w.near), "process failed"), 2)
		})
	}
}

// A process that fails with its callee's error has failed for a peer on another node too.
func TestABorrowedReasonCrossesAsAFailure(t *testing.T) {
	for _, theirs := range []error{proc.ErrDone, xtc.ErrShutdown} {
		bubble(t, func(t *testing.T, p *proc.Proc) {
			w := newPair(t, p, usual)
			callee := w.far.start(t, server(func(context.Context) (int, error) { return 0, theirs }))
			failing := w.start(t, proc.Handler(func(p *proc.Proc, _ proc.Msg) error { return errOf(run.Call(p, callee, xtc.Buf{})) }))
			starts := 0
			lt.Start(t, p, sup.Tree{Children: []sup.Child{{Restart: sup.Transient, Spec: proc.Func(func(p *proc.Proc) error {
				if starts++; starts > 1 {
					return nil
				}
				if err := errors.Join(p.Link(failing), p.Send(failing, nil)); err != nil {
					return err
				}
				return errOf(p.Recv())
			})}}})
			lt.OK(t, p.Sleep(time.Second))
			synctest.Wait()
			lt.Equal(t, starts, 2)
		})
	}
}

// gates has each kind of receiver that puts all else off until it gets a message with no
// bytes. It then counts what it handles.
var gates = map[string]func(handled *atomic.Int64) proc.Spec{
	"RecvMatch": func(handled *atomic.Int64) proc.Spec {
		return proc.Func(func(p *proc.Proc) error {
			m, err := p.RecvMatch(p, func(m proc.Msg) bool { return m.Len() == 0 })
			for m.Release(); err == nil; m.Release() {
				if m, err = p.Recv(); err == nil {
					handled.Add(1)
				}
			}
			return err
		})
	},
	"Postpone": func(handled *atomic.Int64) proc.Spec {
		type machine = fsm.Machine[bool, int]
		return fsm.Def[bool, int]{
			Init: func(*machine) (bool, int, error) { return false, 0, nil },
			Handle: func(m *machine, ev fsm.Event) error {
				switch {
				case m.State():
					handled.Add(1)
				case ev.Msg.Len() == 0:
					m.Goto(true)
				default:
					m.Postpone()
					return nil
				}
				ev.Msg.Release()
				return nil
			},
		}
	},
}

func TestAStalledWindowSlowsItsSendersAndLocksOutNone(t *testing.T) {
	for name, gate := range gates {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, p *proc.Proc) {
				const room, senders, each = 8, 3, 50
				var handled, sent atomic.Int64
				w := newPair(t, p, usual)
				to := w.start(t, gate(&handled), proc.WithMailboxCap(room))
				lt.OK(t, p.SendOwned(to, filled(1000))) // the answer tells the window
				synctest.Wait()
				for range senders {
					w.near.start(t, proc.Func(func(p *proc.Proc) (err error) {
						for i := 0; i < each && err == nil; i++ {
							err = proc.SendWait(p, to, proc.Msg{Buf: filled(1000)})
							sent.Add(1)
						}
						return err
					}))
				}
				lt.OK(t, p.Sleep(time.Minute))
				lt.Equal(t, sent.Load(), room-1)
				info, _ := w.real(to).Info()
				lt.Equal(t, info.Depth, room+senders)

				ctx, cancel := context.WithTimeout(p, time.Minute)
				defer cancel()
				b := filled(1000)
				lt.Is(t, proc.SendWait(ctx, to, proc.Msg{Buf: b}), xtc.ErrTimeout)
				intact(t, b, 1000)

				lt.OK(t, proc.SendWait(p, to, proc.Msg{}))
				lt.OK(t, p.Sleep(time.Minute))
				lt.Equal(t, handled.Load(), 1+senders*each)
			})
		})
	}
}

func TestDepthCountsMailFromAnotherNode(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		w.far.loop.Observe()
		to := w.start(t, idle)
		for i := range 5 {
			lt.OK(t, p.SendValue(to, parcel{Text: fmt.Sprint(i)}))
		}
		synctest.Wait()
		info, _ := w.real(to).Info()
		lt.Equal(t, info.Depth, 5)
		lt.Equal(t, info.Refused, 0)
	})
}

func TestGoWaitsForNoRemoteName(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		w.far.start(t, server(nil), proc.WithName("a"))
		w.far.conn.sends.shut()
		f := double.Go(p, w.near.Named(w.far.ID(), "a"), 4)
		w.far.conn.sends.open()
		lt.Equal(t, must(f.Wait(p)), 8)
	})
}

func TestPostponedCastsLockOutNoRemoteCall(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		type machine = fsm.Machine[bool, int]
		to := w.start(t, fsm.Def[bool, int]{
			Init: func(*machine) (bool, int, error) { return false, 0, nil },
			Handle: func(m *machine, ev fsm.Event) error {
				if _, reply, ok := fsm.Match(ev, double); ok {
					m.Goto(true)
					return reply.Send(m.Data, nil)
				} else if !m.State() {
					m.Postpone()
				} else if b, _, ok := fsm.Match(ev, echo); ok {
					m.Data++
					b.Release()
				}
				return nil
			},
		}, proc.WithMailboxCap(2))
		for range 2 {
			lt.OK(t, echo.Cast(p, to, filled(1000)))
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(p, time.Minute)
		defer cancel()
		b := filled(1000)
		started(t, echo.Cast(ctx, to, b), false)
		intact(t, b, 1000)
		lt.Equal(t, must(double.Call(p, to, 0)), 0)
		lt.Equal(t, must(double.Call(p, to, 0)), 2)
	})
}
