package xtc_test

import (
	"runtime"
	"syscall"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestLockedThreadRunsNoOtherProcess(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		for range 50 {
			once(t, p, func(q *proc.Proc) {
				runtime.LockOSThread()
				locked := syscall.Gettid()
				once(t, q, func(q *proc.Proc) { lt.OK(t, q.SendValue(p.Self(), syscall.Gettid() == locked)) })
			})
			lt.Equal(t, lt.Recv[bool](t, p), false)
		}
	}, xtc.WithWorkers(1))
}

func TestOwnGoroutineKeepsItsThread(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		pid := lt.Start(t, p, proc.Init(func(q *proc.Proc) (proc.Body, error) {
			runtime.LockOSThread()
			locked := syscall.Gettid()
			return proc.Handler(func(q *proc.Proc, m proc.Msg) error {
				return q.SendValue(m.From, syscall.Gettid() == locked)
			}), nil
		}), proc.WithGoroutine())
		for range 50 {
			lt.OK(t, p.SendValue(pid, nil))
			lt.Equal(t, lt.Recv[bool](t, p), true)
		}
	})
}
