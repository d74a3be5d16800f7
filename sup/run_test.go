package sup_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const serviceEnv = "SUP_TEST_SERVICE"

var silent = xtc.WithLogger(slog.New(slog.DiscardHandler))

// service has a worker whose mail can only be handled after the signal.
func service() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	front := proc.Func(func(p *proc.Proc) error {
		for i := range 3 {
			if err := proc.SendWait(p, proc.Named(p.Loop(), "worker"), proc.Msg{Value: i}); err != nil {
				return err
			}
		}
		fmt.Println("ready")
		<-p.Done()
		fmt.Println("front stopped")
		return nil
	})
	frontGone := make(chan struct{})
	fmt.Println(sup.Run(ctx, sup.Tree{Children: []sup.Child{
		{Name: "worker", Spec: proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			for <-frontGone; p.Self().SendValue(nil) == nil; { // until the drain has closed the mailbox
				time.Sleep(time.Millisecond)
			}
			if m.Value != nil {
				fmt.Println("job", m.Value)
			}
			return nil
		})},
		{Spec: proc.Func(func(p *proc.Proc) error {
			defer close(frontGone)
			return front(p)
		})},
	}}))
}

func TestSIGTERMDrains(t *testing.T) {
	if testenv.Emulated() {
		t.Skip("a program under qemu cannot start itself again")
	}
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGTERM")
	}
	ctx, cancel := context.WithTimeout(t.Context(), lt.Patience)
	defer cancel()
	self, err := os.Executable()
	lt.OK(t, err)
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), serviceEnv+"=1", "GORACE=atexit_sleep_ms=0"), os.Stderr
	pipe, err := cmd.StdoutPipe()
	lt.OK(t, err)
	lt.OK(t, cmd.Start())
	out := bufio.NewReader(pipe)
	line, _ := out.ReadString('\n')
	lt.Equal(t, line, "ready\n")
	lt.OK(t, cmd.Process.Signal(syscall.SIGTERM))
	rest, _ := io.ReadAll(out)
	lt.OK(t, cmd.Wait())
	lt.Equal(t, string(rest), "front stopped\njob 0\njob 1\njob 2\n<nil>\n")
}

func TestRunReportsWhyItEnded(t *testing.T) {
	bubble(t, func(r *rig) {
		failing := proc.Func(func(*proc.Proc) error { return errBoom })
		lt.Is(r, sup.Run(r.Context(), sup.Tree{Children: []sup.Child{{Spec: failing}}}, silent), sup.ErrRestartLimit)
		lt.Is(r, sup.Run(r.Context(), sup.Tree{Within: -1}), xtc.ErrInvalid)
	})
}

func TestRunEndedDuringItsStartStopsInOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		children := r.children("a", "b", "c", "d")
		children[1] = r.child("b", slowCleanup)
		children[2] = r.child("c", func(p *proc.Proc) error { return p.Sleep(time.Hour) })
		lt.OK(r, sup.Run(ctx, sup.Tree{Children: children}, silent))
		r.expect("+a +b +c -c -b -a")
		lt.OK(r, sup.Run(ctx, sup.Tree{Children: children}, silent))
		r.expect("")
	})
}

func TestRunNamesAChildThatNeverReturns(t *testing.T) {
	bubble(t, func(r *rig) {
		free := make(chan struct{})
		defer close(free)
		block := func(*proc.Proc) error { <-free; return nil }
		for _, spec := range []proc.Spec{proc.Func(block), server(block)} {
			ctx, cancel := context.WithTimeout(r.Context(), time.Second)
			err := sup.Run(ctx, sup.Tree{Children: []sup.Child{{ID: "culprit", Spec: spec}}}, silent)
			cancel()
			lt.Is(r, err, sup.ErrStuck)
			contains(r, err.Error(), `"culprit"`)
		}
	})
}
