package xproc_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

func TestAnotherExecutable(t *testing.T) {
	if testenv.Race {
		t.Skip("outside programs run in the plain build")
	}
	t.Parallel()
	program := filepath.Join(testenv.TempDir(t), "adder.exe")
	if out, err := exec.Command(testenv.Need(t, "go"), "build", "-buildvcs=false", "-o", program, "./testdata/adder").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	c := xproc.Config{Command: func() *exec.Cmd { return exec.Command(program) }}
	runAlone(t, func(p *proc.Proc) {
		type arg struct{ Step, Unknown int }
		adder := watch(t, p, xproc.NewEntry[arg]("adder", nil).Spec(arg{Step: 40}, c))
		sum, err := svr.NewMethod[int, int]("add").Call(p, adder, 2)
		lt.OK(t, err)
		lt.Equal(t, sum, 42)
		adder.Stop(nil)
		lt.Is(t, down(t, p), xtc.ErrShutdown)

		_, err = worker.Spec(nobody, c).Start(p)
		lt.Is(t, err, xtc.ErrInvalid)
		contains(t, err, `has the entries ["adder"]`)
	})
}
