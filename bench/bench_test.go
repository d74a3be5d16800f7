package main

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/goxtc/goxtc/internal/testenv"
)

func TestMain(m *testing.M) {
	serveIfChild()
	runChildIfAsked()
	// Or each child of a -race build lingers for a second.
	if err := os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Each round checks its own result, so a round that ends well was right.
func TestEveryEntry(t *testing.T) {
	rn := &runner{dir: t.TempDir(), scale: 0.005}
	if _, err := rn.buildErlang(t.Context()); err != nil && !errors.Is(err, errNoErlang) {
		t.Fatal(err)
	}
	for _, w := range workloads() {
		for _, e := range w.entries {
			if testenv.Race && e.isErlang() {
				continue // the detector cannot see into it
			}
			t.Run(w.name+"/"+e.name, func(t *testing.T) {
				t.Parallel()
				if e.isErlang() && rn.erl == "" {
					testenv.Missing(t, "erl and erlc")
				}
				v, err := rn.round(t.Context(), w, e)
				if err != nil {
					t.Fatal(err)
				}
				if math.IsNaN(v) || math.IsInf(v, 0) || w.unit == nanoseconds && v <= 0 {
					t.Errorf("result %v %s", v, w.unit)
				}
			})
		}
	}
}

func TestNames(t *testing.T) {
	seen := map[string]bool{}
	for _, w := range workloads() {
		for _, e := range w.entries {
			if seen[w.name+"/"+e.name] {
				t.Errorf("%s/%s is declared twice", w.name, e.name)
			}
			seen[w.name+"/"+e.name] = true
		}
		for _, goal := range w.targets {
			if !seen[w.name+"/"+goal.of] || goal.against != "" && !seen[w.name+"/"+goal.against] {
				t.Errorf("%s: target %+v names no entry", w.name, goal)
			}
		}
	}
}

func TestJudge(t *testing.T) {
	res := result{workload{unit: nanoseconds}, map[string][]float64{
		goxtc: {900, 100, 50},
		otp:   {400, 9000, 600, 1},
	}}
	for _, c := range []struct {
		target
		want verdict
	}{
		{faster(final, goxtc, 5, otp), verdict{"goxtc 5× as fast as OTP", "5.00×", "holds"}},
		{faster(final, goxtc, 6, otp), verdict{"goxtc 6× as fast as OTP", "5.00×", "MISSED"}},
		{faster(libxtc, goxtc, 6, otp), verdict{"goxtc 6× as fast as OTP", "5.00×", "for reference"}},
		{faster(final, goxtc, 1, channels), verdict{"goxtc 1× as fast as channels", "", "not run"}},
		{within(goxtc, 3, otp), verdict{"goxtc within 3× OTP", "0.200×", "holds"}},
		{within(otp, 3, goxtc), verdict{"OTP within 3× goxtc", "5.00×", "MISSED"}},
		{atMost(goxtc, 100), verdict{"goxtc at most 100 ns", "100 ns", "holds"}},
		{atMost(goxtc, 99), verdict{"goxtc at most 99 ns", "100 ns", "MISSED"}},
	} {
		if got := res.judge(c.target); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestWrongEchoIsCaught(t *testing.T) {
	client, peer := net.Pipe()
	defer client.Close()
	go func() {
		defer peer.Close()
		frame := make([]byte, frameSize)
		if _, err := io.ReadFull(peer, frame); err == nil {
			frame[frameSize-1]++
			_, _ = peer.Write(frame)
		}
	}()
	x := exchange{conn: client, out: make([]byte, frameSize), in: make([]byte, frameSize)}
	if err := x.do(); err == nil || !strings.Contains(err.Error(), "differs") {
		t.Errorf("got %v", err)
	}
}

func TestFailedRoundIsReported(t *testing.T) {
	rn := &runner{dir: t.TempDir(), rounds: 1, scale: 1}
	_, err := rn.measure(t.Context(), workload{name: "unknown", entries: []entry{{name: goxtc}}})
	if err == nil || !strings.Contains(err.Error(), `no entry "goxtc" in "unknown"`) {
		t.Errorf("got %v, want the child's complaint", err)
	}
}

func TestCommandWithoutErlang(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	prof := filepath.Join(t.TempDir(), "cpu.prof")
	var out bytes.Buffer
	args := []string{"-contenders=goxtc|OTP", "-rounds=2", "-scale=0.005", "-markdown", "-cpuprofile", prof, "ring"}
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"OTP is left out", "| goxtc | ", "| `ring`: ", "| ring | goxtc 6× as fast as OTP |  | not run |"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if strings.Contains(out.String(), "| "+channels+" |") {
		t.Errorf("-contenders was ignored:\n%s", &out)
	}
	data, err := os.ReadFile(prof)
	if err == nil {
		_, err = profile.ParseData(data)
	}
	if err != nil {
		t.Errorf("profile: %v", err)
	}
}

func TestBadFlags(t *testing.T) {
	for _, arg := range []string{"-run=(", "-run=nothing", "-contenders=nobody", "-rounds=0", "-scale=0", "-scale=NaN", "rin"} {
		if err := run(t.Context(), []string{"-list", arg}, io.Discard, io.Discard); err == nil {
			t.Errorf("%s was accepted", arg)
		}
	}
}

func TestNamesChooseWorkloadsAndGroups(t *testing.T) {
	o, err := parseFlags([]string{"-run=call$|timers", "call", "growth"}, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, w := range o.selected() {
		got = append(got, w.name)
	}
	if want := "call growth-timers"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLostRequestIsCaught(t *testing.T) {
	var balances [accounts]int
	lost := false
	err := load{callers: 1, tiers: 1}.drive(&round{n: 10}, func(i int, d deposit) (int, error) {
		if d.Amount > 0 && !lost {
			lost = true
			return 1, nil
		}
		balances[i] += d.Amount
		return balances[i], nil
	})
	if err == nil || !strings.Contains(err.Error(), "got 9, want 10") {
		t.Errorf("got %v", err)
	}
}
