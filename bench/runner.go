package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"time"
)

// roundTimeout ends a round that hangs, as one that lost a message does.
const roundTimeout = time.Minute

// A runner runs each round in a child process.
//
// A child that measures itself prints its result on one line. A server prints
// its port, and then answers each line on its input with its memory in bytes and
// its number of goroutines or Erlang processes, until the input ends.
type runner struct {
	dir      string // for compiled Erlang and profiles
	rounds   int
	scale    float64
	erl      string // path of erl, if there is one
	profile  bool
	profiles []string
}

// measure runs all rounds of w.
func (rn *runner) measure(ctx context.Context, w workload) (result, error) {
	if rn.erl == "" {
		w.entries = slices.DeleteFunc(slices.Clone(w.entries), entry.isErlang)
	}
	res := result{w, map[string][]float64{}}
	for i := range rn.rounds {
		for j := range w.entries {
			e := w.entries[(i+j)%len(w.entries)] // nobody always goes first
			v, err := rn.round(ctx, w, e)
			if err != nil {
				return res, fmt.Errorf("%s, %s: %w", w.name, e.name, err)
			}
			res.values[e.name] = append(res.values[e.name], v)
		}
	}
	return res, nil
}

func (rn *runner) round(ctx context.Context, w workload, e entry) (float64, error) {
	r := &round{unit: w.unit}
	if w.size > 0 {
		r.n = max(1, int(float64(w.size)*rn.scale))
	} else {
		r.budget = max(time.Microsecond, time.Duration(float64(roundTime)*rn.scale))
	}
	limit := time.Duration(float64(roundTimeout) * max(1, rn.scale))
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no result after %v", limit))
	defer cancel()

	cmd, err := rn.command(ctx, w, e, r)
	if err != nil {
		return 0, err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}
	pipe, err := cmd.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	out := bufio.NewReader(pipe)
	if w.client == nil {
		err = scanLine(out, &r.value)
	} else {
		err = runClient(w.client, r, &server{in: in, out: out})
	}
	in.Close()
	rest, _ := io.ReadAll(out)
	if err = errors.Join(err, cmd.Wait()); err != nil {
		return 0, fmt.Errorf("%w\n%s%s", errors.Join(context.Cause(ctx), err), rest, &stderr)
	}
	return r.value, nil
}

func (rn *runner) command(ctx context.Context, w workload, e entry, r *round) (*exec.Cmd, error) {
	cores := e.cores
	if cores == 0 {
		cores = runtime.GOMAXPROCS(0)
	}
	if e.isErlang() {
		return rn.erlangCommand(ctx, e, r, cores), nil
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var profile string
	if rn.profile && e.isGoxtc() {
		profile = filepath.Join(rn.dir, strconv.Itoa(len(rn.profiles))+".prof")
		rn.profiles = append(rn.profiles, profile)
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(),
		fmt.Sprintf("%s="+childFormat, childEnv, w.name, e.name, r.n, r.budget, profile),
		"GOMAXPROCS="+strconv.Itoa(cores))
	return cmd, nil
}

func scanLine(r *bufio.Reader, into ...any) error {
	line, err := r.ReadString('\n')
	if err == nil {
		_, err = fmt.Sscanln(line, into...)
	}
	if err != nil {
		return fmt.Errorf("reading the child's answer %q: %w", line, err)
	}
	return nil
}
