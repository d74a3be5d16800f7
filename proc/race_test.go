//go:build race && !xtcworkers

package proc_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestRaceBetweenHandlersIsFound(t *testing.T) {
	if os.Getenv("XTC_PLANT_RACE") == "1" {
		plantRace(t)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "XTC_PLANT_RACE=1", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "DATA RACE") || !strings.Contains(string(out), "plantRace") {
		t.Fatalf("the race was not found: %v\n%s", err, out)
	}
}

// plantRace would be hidden by its one worker, if that ran both handlers.
func plantRace(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		shared := 0
		bump := proc.Handler(func(*proc.Proc, proc.Msg) error {
			shared++
			return nil
		})
		for _, pid := range []proc.PID{lt.Start(t, p, bump), lt.Start(t, p, bump)} {
			lt.OK(t, pid.Send(nil))
			time.Sleep(20 * time.Millisecond) // unlike any other wait, it orders nothing
		}
	}, xtc.WithWorkers(1))
}
