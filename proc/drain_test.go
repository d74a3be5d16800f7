package proc_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestDrainingHandlerCanAwaitADown(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		nap := proc.Func(func(p *proc.Proc) error { return p.Sleep(time.Second) })
		handled := 0
		pid := lt.Start(t, p, proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
			if _, _, err := p.StartMonitor(nap); err != nil {
				return err
			}
			_, err := proc.RecvAs[proc.Down](p, xtc.Forever)
			if err == nil {
				handled++
			}
			return err
		}))
		for i := range 3 {
			lt.OK(t, p.SendValue(pid, i))
		}
		pid.Stop(nil)
		lt.OK(t, pid.Wait(p))
		lt.Equal(t, handled, 3)
	})
}

type brokenLog struct{ slog.Handler }

func (brokenLog) Enabled(context.Context, slog.Level) bool  { return true }
func (brokenLog) Handle(context.Context, slog.Record) error { panic("broken") }
func (l brokenLog) WithAttrs([]slog.Attr) slog.Handler      { return l }

func TestPanickingLoggerLosesNoDown(t *testing.T) {
	err := proc.Run(t.Context(), func(p *proc.Proc) error {
		crash := proc.Func(func(p *proc.Proc) error {
			p.AtExit(func(error) { panic("cleanup") })
			panic("bang")
		})
		if _, _, err := p.StartMonitor(crash); err != nil {
			return err
		}
		_, err := proc.RecvAs[proc.Down](p, lt.Patience)
		return err
	}, xtc.WithLogger(slog.New(brokenLog{})))
	lt.OK(t, err)
}
