package xproc_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

const counted = 2000

func init() {
	frame := func(s string) { fmt.Printf("%s%s", binary.BigEndian.AppendUint32(nil, uint32(len(s))), s) }
	roles["cat"] = func() { _, _ = io.Copy(os.Stdout, os.Stdin) }
	roles["deaf"] = func() { frame(strconv.Itoa(os.Getpid())); time.Sleep(time.Hour) }
	roles["closes stdin"] = func() { must(os.Stdin.Close()); roles["deaf"]() }
	roles["talks"] = func() { fmt.Println("hello"); time.Sleep(time.Hour) }
	roles["cuts"] = func() { fmt.Print("\x00\x00\x00\x09abc") }
	roles["counts"] = func() {
		for i := range counted {
			frame(strconv.Itoa(i))
		}
		os.Exit(7)
	}
}

func portOf(role string) xproc.Port {
	return xproc.Port{Command: func() *exec.Cmd { return again(role) }}
}

func exchange(ctx context.Context, to proc.Addr, req string) (string, error) {
	b, err := xproc.Exchange.Call(ctx, to, xtc.Clone([]byte(req)))
	defer b.Release()
	return string(b.Bytes()), err
}

func frameFrom(t *testing.T, p *proc.Proc, port proc.PID) string {
	t.Helper()
	m, err := p.Recv()
	lt.OK(t, err)
	defer m.Release()
	lt.Equal(t, m.Value, nil)
	lt.Equal(t, m.From, port)
	return string(m.Bytes())
}

func TestPortsInOtherLanguages(t *testing.T) {
	for program, script := range map[string]string{"python3": "testdata/upper.py", "escript": "testdata/upper.escript"} {
		t.Run(program, func(t *testing.T) {
			path := testenv.Need(t, program)
			run(t, func(p *proc.Proc) {
				spec := xproc.Port{Grace: lt.Patience, Command: func() *exec.Cmd {
					cmd := exec.Command(path, script)
					cmd.Stderr = io.Discard
					return cmd
				}}
				port, other := watch(t, p, spec), watch(t, p, spec)
				for _, s := range []string{"hello", "", strings.Repeat("more than a pipe holds ", 5000)} {
					lt.OK(t, p.Send(port, []byte(s)))
					lt.Equal(t, frameFrom(t, p, port), strings.ToUpper(s))
					got, err := exchange(p, port, s)
					lt.OK(t, err)
					lt.Equal(t, got, strings.ToUpper(s))
				}
				_, err := exchange(p, port, "fail")
				e := as[*xproc.ExitError](t, as[*proc.ExitError](t, err).Reason)
				lt.Equal(t, e.Code, 1)
				contains(t, e.Stderr, "asked to fail")
				lt.Equal(t, down(t, p), error(e))

				lt.OK(t, p.Send(other, []byte("last")))
				other.Stop(nil)
				lt.Equal(t, frameFrom(t, p, other), "LAST")
				lt.Equal(t, down(t, p), xtc.ErrShutdown)
				lt.Equal(t, len(lt.Log(p.Loop())), 1) // the failure alone
			})
		})
	}
}

func TestPortAnswersInOrder(t *testing.T) {
	run(t, func(p *proc.Proc) {
		spec := portOf("cat")
		spec.MaxFrame = 1000
		port := watch(t, p, spec)
		var answers []svr.Future[xtc.Buf]
		for i := range 500 {
			answers = append(answers, xproc.Exchange.Go(p, port, xtc.Clone(bytes.Repeat([]byte{byte(i)}, i))))
		}
		_, err := exchange(p, port, strings.Repeat("x", 1001))
		lt.Is(t, err, xtc.ErrTooLarge)
		for i, f := range answers {
			b, err := f.Wait(p)
			lt.OK(t, err)
			lt.Equal(t, bytes.Equal(b.Bytes(), bytes.Repeat([]byte{byte(i)}, i)), true)
			b.Release()
		}
		lt.OK(t, p.SendValue(port, 1))
		lt.OK(t, p.Send(port, make([]byte, 1001)))
		lt.Is(t, down(t, p), xtc.ErrTooLarge)
		contains(t, lt.Log(p.Loop()), "a port takes bytes, not a int")
	})
}

func TestPortDeliversAllToASlowOwnerBeforeItsDown(t *testing.T) {
	t.Parallel()
	lt.OK(t, lt.Start(t, t.Context(), proc.Func(func(p *proc.Proc) error {
		port := watch(t, p, portOf("counts"))
		lt.OK(t, p.Sleep(100*time.Millisecond))
		for i := range counted {
			lt.Equal(t, frameFrom(t, p, port), strconv.Itoa(i))
		}
		lt.Equal(t, as[*xproc.ExitError](t, down(t, p)).Code, 7)
		return nil
	}), proc.WithLoop(lt.New(t)), proc.WithMailboxCap(2)).Wait(bounded(t)))
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), lt.Patience)
	t.Cleanup(cancel)
	return ctx
}

func TestPortThatMisbehaves(t *testing.T) {
	run(t, func(p *proc.Proc) {
		watch(t, p, portOf("talks"))
		lt.Is(t, down(t, p), xtc.ErrTooLarge)
		watch(t, p, portOf("cuts"))
		lt.Is(t, down(t, p), io.ErrUnexpectedEOF)

		port := watch(t, p, portOf("closes stdin"))
		frameFrom(t, p, port)
		lt.OK(t, p.Send(port, nil))
		contains(t, down(t, p), "writing to it")
	})
}

func TestPortThatWillNotStop(t *testing.T) {
	run(t, func(p *proc.Proc) {
		deaf := func(grace time.Duration, writing bool) proc.PID {
			spec := portOf("deaf")
			spec.Grace = grace
			port := watch(t, p, spec)
			frameFrom(t, p, port)
			if writing {
				lt.OK(t, p.Send(port, make([]byte, 2<<20)))
			}
			port.Stop(nil)
			return port
		}
		deaf(20*time.Millisecond, false)
		lt.Equal(t, down(t, p), xtc.ErrShutdown)
		contains(t, lt.Log(p.Loop()), "still running 20ms after its stop")
		deaf(20*time.Millisecond, true)
		lt.Is(t, down(t, p), xtc.ErrKilled)
		deaf(xtc.Forever, true).Kill()
		lt.Equal(t, down(t, p), xtc.ErrKilled)

		port := deaf(xtc.Forever, false)
		lt.OK(t, p.Sleep(20*time.Millisecond))
		port.Kill()
		lt.Equal(t, lt.Recv[proc.Down](t, p).PID, port)
	})
}

func TestPortUnderASupervisor(t *testing.T) {
	run(t, func(p *proc.Proc) {
		tree := lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "cat", Spec: portOf("cat")}}})
		cat := proc.Named(p.Loop(), "cat")
		first, err := cat.Resolve(p)
		lt.OK(t, err)
		p.Monitor(first)
		lt.OK(t, p.Send(first, []byte("its echo has no owner")))
		lt.Is(t, down(t, p), xtc.ErrInvalid)
		got, err := exchange(p, cat, "again")
		lt.OK(t, err)
		lt.Equal(t, got, "again")

		spec := portOf("cat")
		spec.Owner = p.Self()
		owned, err := sup.StartChild(p, tree, sup.Child{Spec: spec})
		lt.OK(t, err)
		lt.OK(t, p.Send(owned, []byte("mine")))
		lt.Equal(t, frameFrom(t, p, owned), "mine")
	})
}

func TestBadPorts(t *testing.T) {
	run(t, func(p *proc.Proc) {
		cat := portOf("cat").Command
		for _, spec := range []xproc.Port{
			{}, {Command: cat, Grace: -1}, {Command: cat, MaxFrame: -1},
			{Command: func() *exec.Cmd { return &exec.Cmd{Stdout: io.Discard} }},
		} {
			_, err := spec.Start(p)
			lt.Is(t, err, xtc.ErrInvalid)
		}
		_, err := xproc.Port{Command: func() *exec.Cmd { return exec.Command("xproc-no-such-program") }}.Start(p)
		lt.Is(t, err, exec.ErrNotFound)
	})
}

func TestNoChildrenInASimulation(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		for _, spec := range []proc.Spec{portOf("cat"), worker.Spec(nobody, quiet)} {
			_, err := spec.Start(p)
			contains(t, err, "in a simulation")
		}
		return nil
	})
}
