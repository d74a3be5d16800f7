//go:build unix

package xproc_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// held counts descriptors and, on Linux, shared regions.
func held(t *testing.T) int {
	dir, err := os.Open("/dev/fd")
	lt.OK(t, err)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	lt.OK(t, err)
	maps, _ := os.ReadFile("/proc/self/maps")
	return len(names) + strings.Count(string(maps), "memfd:xproc")
}

func TestKillsAtRandomMoments(t *testing.T) {
	children := 200
	if testenv.Race {
		children = 30
	}
	runAlone(t, func(p *proc.Proc) {
		killOne(t, p, rand.New(rand.NewPCG(0, 0)), 0) // opens what the runtime keeps
		// A finalizer would close a leaked file.
		defer debug.SetGCPercent(debug.SetGCPercent(-1))
		before := held(t)
		var next, inStart, inCall atomic.Int64
		const killers = 4
		for range killers {
			watch(t, p, proc.Func(func(q *proc.Proc) error {
				for i := next.Add(1); i <= int64(children); i = next.Add(1) {
					if killOne(t, q, rand.New(rand.NewPCG(1, uint64(i))), int(i)) {
						inCall.Add(1)
					} else {
						inStart.Add(1)
					}
				}
				return nil
			}))
		}
		for range killers {
			lt.OK(t, down(t, p))
		}
		t.Logf("%d killed while starting, %d while serving", inStart.Load(), inCall.Load())
		lt.Equal(t, inCall.Load() > 0 && (inStart.Load() > 0 || testenv.Race), true)
		lt.Equal(t, held(t), before)
		_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		lt.Is(t, err, syscall.ECHILD)
		lt.Equal(t, p.Loop().Stats().Procs, 1)
	})
}

// killOne kills a child at some time after its fork or its start, by a signal from
// outside or by Kill, and checks each call to it. It reports whether the child had started.
func killOne(t *testing.T, p *proc.Proc, rng *rand.Rand, i int) (started bool) {
	name := "victim" + strconv.Itoa(i)
	early, outside := rng.IntN(2) == 0, rng.IntN(2) == 0
	delay := time.Duration(rng.Int64N(int64(3 * time.Millisecond)))
	var child atomic.Int64 // its pid, once known
	done := make(chan struct{})
	arm := func(front proc.PID, delay time.Duration) {
		time.AfterFunc(delay, func() {
			defer close(done)
			for outside && child.Load() == 0 {
				time.Sleep(100 * time.Microsecond)
			}
			if outside {
				_ = syscall.Kill(int(child.Load()), syscall.SIGKILL)
			} else {
				front.Kill()
			}
		})
	}
	var c xproc.Config
	c.Command = func() *exec.Cmd {
		cmd := again("")
		if early {
			front, _ := proc.Whereis(p.Loop(), name)
			arm(front, 4*delay)
		}
		if early && outside {
			cmd = wrapped("", `echo $$ >&2; exec "$0"`)()
			cmd.Stderr = pidWriter{&child}
		}
		return cmd
	}
	w, _, err := p.StartMonitor(worker.Spec(nobody, c), proc.WithName(name))
	if started = err == nil; started {
		if !early {
			child.Store(int64(pidOf(t, p, w)))
			arm(w, delay)
		}
		callUntilDead(t, p, w, rng)
		err = down(t, p)
	}
	if outside {
		lt.Equal(t, as[*xproc.ExitError](t, err).Signal, os.Signal(syscall.SIGKILL))
	} else {
		lt.Is(t, err, xtc.ErrKilled)
	}
	<-done
	return started
}

type pidWriter struct{ pid *atomic.Int64 }

func (w pidWriter) Write(line []byte) (int, error) {
	pid, _ := strconv.ParseInt(strings.TrimSpace(string(line)), 10, 64)
	w.pid.CompareAndSwap(0, pid)
	return len(line), nil
}

func callUntilDead(t *testing.T, p *proc.Proc, w proc.PID, rng *rand.Rand) {
	for dead := false; !dead; {
		var requests [4]xtc.Buf
		var answers [4]svr.Future[xtc.Buf]
		size := []int{8, 20_000}[rng.IntN(2)]
		for i := range answers {
			requests[i] = xtc.Alloc(size + i)
			answers[i] = echo.Go(p, w, requests[i])
		}
		for i, f := range answers {
			b, err := f.Wait(p)
			if err != nil {
				dead = true
				if lt.Is(t, err, xtc.ErrNoProc); as[*svr.CallError](t, err).Started {
					continue
				}
				b = requests[i] // it is still ours
			}
			lt.Equal(t, b.Len(), size+i)
			b.Release()
		}
	}
}
