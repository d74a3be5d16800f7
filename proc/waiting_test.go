package proc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	xchan "github.com/goxtc/goxtc/chan"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestSkippedMailLocksOutNoWaitingSender(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		const room, senders = 4, 3
		var got []int
		picky := watch(t, p, proc.Func(func(p *proc.Proc) error {
			if _, err := proc.RecvAs[string](p, xtc.Forever); err != nil {
				return err
			}
			for range room + senders {
				got = append(got, lt.Recv[int](t, p))
			}
			return nil
		}), proc.WithMailboxCap(room))
		sent := make(chan error, room+senders)
		for i := range room + senders {
			go func() { sent <- proc.SendWait(context.Background(), picky, proc.Msg{Value: i}) }()
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		lt.Equal(t, len(sent), room) // the others are slowed
		lt.Is(t, p.SendValue(picky, "go"), xtc.ErrFull)
		lt.OK(t, proc.SendWait(p, picky, proc.Msg{Value: "go"}))
		lt.OK(t, reasonOf(t, p, picky))
		lt.Equal(t, fmt.Sprint(got), "[0 1 2 3 4 5 6]")
		for range room + senders {
			lt.OK(t, <-sent)
		}
	})
}

func TestASenderThatGivesUpKeepsWhatWasSkipped(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		picky := watch(t, p, proc.Func(func(p *proc.Proc) error {
			_, err := proc.RecvAs[string](p, time.Hour)
			lt.Is(t, err, xtc.ErrTimeout)
			lt.Equal(t, next(t, p).Value, any(1))
			_, err = p.RecvTimeout(0)
			return err
		}), proc.WithMailboxCap(1))
		lt.OK(t, p.SendValue(picky, 1))
		ctx, cancel := context.WithTimeout(p, time.Minute)
		defer cancel()
		b := xtc.Clone([]byte("mine"))
		lt.Is(t, proc.SendWait(ctx, picky, proc.Msg{Buf: b}), xtc.ErrTimeout)
		lt.Only(t, b, []byte("mine"))
		lt.Is(t, reasonOf(t, p, picky), xtc.ErrTimeout)
	})
}

func TestProcessesThatWaitForEachOthersExit(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		a, b := watch(t, p, as(obey)), watch(t, p, as(obey))
		lt.OK(t, a.SendValue(func(p *proc.Proc) error { return errors.Join(b.Wait(p), proc.ErrDone) }))
		lt.OK(t, p.Sleep(time.Second))
		lt.OK(t, b.SendValue(func(p *proc.Proc) error { return a.Wait(p) }))
		lt.Is(t, reasonOf(t, p, b), svr.ErrDeadlock)
		lt.OK(t, reasonOf(t, p, a))
	})
}

func TestRecordsOfDroppedMailHaveALimit(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		exitWithMail := func() {
			pid := lt.Start(t, p, deaf)
			lt.OK(t, errors.Join(pid.Send([]byte("password")), pid.SendValue("password")))
			pid.Stop(nil)
			lt.OK(t, pid.Wait(p))
		}
		for range 100 {
			exitWithMail()
		}
		lt.Equal(t, len(lt.Log(p.Loop())), 10)
		lt.OK(t, p.Sleep(time.Second))
		exitWithMail()
		log := strings.Join(lt.Log(p.Loop()), "")
		lt.Equal(t, strings.Count(log, "count=2 "), 11)
		lt.Equal(t, strings.Count(log, "unlogged=180"), 1)
		lt.Equal(t, strings.Contains(log, "password"), false)
		lt.Equal(t, p.Loop().Stats().Dropped, 202)
	})
}

func TestSignalsAndTicksAreNotDroppedMail(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		gone := exited(t, p)
		pid := lt.Start(t, p, proc.Func(func(p *proc.Proc) error {
			p.Monitor(gone)
			p.After(0, "tick")
			return nil
		}))
		lt.OK(t, pid.Wait(p))
		logged(t, p)
		lt.Equal(t, p.Loop().Stats().Dropped, 0)
	})
}

func TestTheByteLimitCountsWhatASliceKeepsAlive(t *testing.T) {
	const block, blocks = 1 << 16, 4
	for name, small := range map[string]func() xtc.Buf{
		"Slice": func() xtc.Buf { return xtc.Alloc(block).Slice(0, 1) },
		"Adopt": func() xtc.Buf { return xtc.Adopt(make([]byte, 1, block)) },
	} {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
				pid := lt.Start(t, p, deaf, proc.WithMailboxBytes(blocks*block))
				for range blocks {
					lt.OK(t, pid.SendOwned(small()))
				}
				lt.Is(t, pid.SendOwned(small()), xtc.ErrFull)
				lt.Equal(t, infoOf(t, pid).Bytes, blocks*block)
			})
		})
	}
}

func TestDepthCountsSignalsAndTicksButRefusedDoesNot(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		p.Loop().Observe()
		gone, pid := exited(t, p), lt.Start(t, p, obey, proc.WithMailboxCap(1))
		lt.OK(t, pid.SendValue(func(p *proc.Proc) error {
			p.After(time.Second, "tick")
			time.AfterFunc(time.Second, func() { p.Monitor(gone) })
			return nil
		}))
		synctest.Wait()
		release := hold(t, pid)
		lt.OK(t, pid.SendValue(1))
		lt.OK(t, p.Sleep(time.Minute))
		lt.Equal(t, infoOf(t, pid).Depth, 3)

		time.AfterFunc(time.Second, release)
		lt.OK(t, proc.SendWait(p, pid, proc.Msg{}))
		lt.Equal(t, infoOf(t, pid).Depth, 0)
		lt.Equal(t, infoOf(t, pid).Refused, 0)

		defer hold(t, pid)()
		lt.OK(t, pid.SendValue(1))
		lt.Is(t, pid.SendValue(2), xtc.ErrFull)
		lt.Equal(t, infoOf(t, pid).Refused, 1)
	})
}

func TestAProcessWithManyNames(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		const names = 20_000
		pid := lt.Start(t, p, deaf)
		for i := range names {
			lt.OK(t, proc.Register(p.Loop(), fmt.Sprint(i), pid))
		}
		for i := range names - 1 {
			proc.Unregister(p.Loop(), fmt.Sprint(i))
		}
		last := fmt.Sprint(names - 1)
		lt.Equal(t, infoOf(t, pid).Name, last)
		pid.Stop(nil)
		lt.OK(t, pid.Wait(p))
		_, held := proc.Whereis(p.Loop(), last)
		lt.Equal(t, held, false)
	})
}

func TestDepthCountsPumpedMail(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := lt.Start(t, p, deaf)
		q, err := xchan.NewQueue[int](8)
		lt.OK(t, err)
		_, err = q.Pump(pid, 3)
		lt.OK(t, err)
		for i := range 5 {
			lt.OK(t, q.TrySend(i))
		}
		lt.Equal(t, infoOf(t, pid).Depth, 3)
	})
}
