package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

// A child answers each line of its input with one line, and exits when its input ends.
type child struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	stop func()
}

// launch returns once cmd has said that it is ready.
func launch(cmd *exec.Cmd) (*child, error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd, in, bufio.NewReader(out), sync.OnceFunc(func() {
		_ = in.Close()
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait() // some are killed
	})}
	if line, _ := c.out.ReadString('\n'); strings.TrimSpace(line) != "ready" {
		c.stop()
		return nil, fmt.Errorf("%s did not start: %q", cmd.Path, line)
	}
	return c, nil
}

// ask sends a command, and scans the answer into results.
func (c *child) ask(command string, results ...any) error {
	if _, err := fmt.Fprintln(c.in, command); err != nil {
		return err
	}
	line, err := c.out.ReadString('\n')
	if err == nil {
		_, err = fmt.Sscanln(line, results...)
	}
	if err != nil {
		return fmt.Errorf("%q gave %q: %w", command, line, err)
	}
	return nil
}

func (b *bench) node(ctx context.Context, s settings) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	self = cmp.Or(s.program, self)
	s.Dir, s.Endpoint, s.Profile = b.dir, b.endpoint, *profile
	text, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), nodeVariable+"="+string(text))
	return launch(cmd)
}

// together runs f n times at once, and returns one of its errors.
func together(n int, f func(i int) error) (err error) {
	errs := make(chan error)
	for i := range n {
		go func() { errs <- f(i) }()
	}
	for range n {
		if e := <-errs; e != nil {
			err = e
		}
	}
	return err
}
