package proc_test

import (
	"runtime"
	"strings"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func textOf(t *testing.T, pid proc.PID) string {
	t.Helper()
	text, err := pid.MarshalText()
	lt.OK(t, err)
	return string(text)
}

func parse(t *testing.T, text string) (pid proc.PID) {
	t.Helper()
	lt.OK(t, pid.UnmarshalText([]byte(text)))
	return pid
}

func TestPIDTextGolden(t *testing.T) {
	const golden = "xtc1.fedcba9876543211.18446744073709551615"
	pid := parse(t, golden)
	lt.Equal(t, pid.String(), "<fedc.18446744073709551615>")
	lt.Equal(t, textOf(t, pid), golden)
	lt.Equal(t, textOf(t, proc.PID{}), "xtc1.0.0")
	lt.Equal(t, parse(t, "xtc1.0.0"), proc.PID{})
	for _, bad := range []string{"", "xtc2.1.1", "xtc1.1", "xtc1.0.1", "xtc1.A.1", "xtc1.1.01", "xtc1.1.-1", golden + "0"} {
		lt.Is(t, pid.UnmarshalText([]byte(bad)), xtc.ErrInvalid)
		lt.Equal(t, textOf(t, pid), golden)
	}
}

func TestPIDsAreNeverReused(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		seen := map[string]bool{}
		for range 2000 {
			pid := exited(t, p)
			text := textOf(t, pid)
			lt.Equal(t, parse(t, text), pid)
			seen[text] = true
		}
		lt.Equal(t, len(seen), 2000)
		runtime.GC()
		lt.Start(t, p, obey)
		for text := range seen {
			lt.Is(t, parse(t, text).Send(nil), xtc.ErrNoProc)
		}
	})
}

func TestTextThatCameEarlyDoesNotHideAProcess(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		text := strings.TrimSuffix(textOf(t, p.Self()), "1") + "2"
		early := parse(t, text)
		pid := lt.Start(t, p, obey)
		lt.Equal(t, textOf(t, pid), text)
		lt.Equal(t, parse(t, text), pid)
		lt.Is(t, early.Send(nil), xtc.ErrNoProc)
	}, xtc.WithWorkers(1))
}

func FuzzPIDText(f *testing.F) {
	for _, text := range []string{"xtc1.0.0", "xtc1.ff.12", "xtc1..", "xtc1.1.1.1"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var pid proc.PID
		if err := pid.UnmarshalText([]byte(text)); err != nil {
			lt.Is(t, err, xtc.ErrInvalid)
			return
		}
		lt.Equal(t, textOf(t, pid), text)
		lt.Equal(t, parse(t, text), pid)
	})
}
