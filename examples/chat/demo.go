package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// demo runs this program as a server, kills that while clients are posting, and starts it again.
func demo(ctx context.Context, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "chat")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &server{dir: dir, args: []string{"-db", filepath.Join(dir, "chat.db")}}
	if err := s.start(ctx); err != nil {
		return err
	}
	defer s.kill()
	fmt.Fprintln(out, "started a server on", s.url())
	return script(ctx, out, s.url, func() error {
		s.kill()
		fmt.Fprintln(out, "killed the server; starting it again")
		return s.start(ctx)
	})
}

// A server is this program as a child OS process.
type server struct {
	dir  string // for its temporary files, which it cannot remove if it is killed
	args []string
	cmd  *exec.Cmd
	addr atomic.Value
}

func (s *server) url() string { return s.addr.Load().(string) }

func (s *server) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	s.cmd = exec.CommandContext(ctx, self, append([]string{"-addr", "127.0.0.1:0"}, s.args...)...)
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), "TMPDIR="+s.dir, "TMP="+s.dir), os.Stderr
	out, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the server did not start: %w", errors.Join(err, s.cmd.Wait()))
	}
	s.addr.Store(strings.TrimSpace(strings.TrimPrefix(line, "listening on ")))
	return nil
}

func (s *server) kill() {
	if s.cmd.Process != nil && s.cmd.Process.Kill() == nil {
		_ = s.cmd.Wait() // it says that the server was killed
	}
}

const (
	users   = 6
	perStep = 20 // posts by each user
)

// script has users post to a few rooms. Each upset happens in the middle of a step of that.
// It then checks what every user saw, and what a newcomer sees, against what was acknowledged.
func script(ctx context.Context, out io.Writer, server func() string, upsets ...func() error) error {
	var clients []*client
	acknowledged := map[string]map[int]string{} // texts by room and Seq
	for i := range users {
		c := &client{room: fmt.Sprint("room", i/2), user: fmt.Sprint("user", i), server: server}
		defer c.close()
		clients, acknowledged[c.room] = append(clients, c), map[int]string{}
	}
	var mu sync.Mutex
	total := 0
	for step, upset := range upsets {
		ctx, fail := context.WithCancelCause(ctx)
		var posting sync.WaitGroup
		for _, c := range clients {
			posting.Go(func() {
				for n, last := 0, 0; n < perStep && ctx.Err() == nil; n++ {
					text := fmt.Sprintf("%s says %d", c.user, step*perStep+n)
					answer, err := c.post(ctx, request{ID: text, Text: text})
					if err != nil || answer.Seq <= last {
						fail(errors.Join(fmt.Errorf("%q follows line %d, and got %+v", text, last, answer), err))
					}
					last = answer.Seq
					mu.Lock()
					acknowledged[c.room][last] = text
					if total++; total%(users*perStep) == users*perStep/3 {
						fmt.Fprintln(out, total, "messages are acknowledged")
						posting.Go(func() {
							if err := upset(); err != nil {
								fail(err)
							}
						})
					}
					mu.Unlock()
				}
			})
		}
		posting.Wait()
		err := context.Cause(ctx)
		if fail(nil); err != nil {
			return err
		}
	}
	repeated := 0
	for _, c := range clients {
		newcomer := &client{room: c.room, user: "newcomer", server: server}
		defer newcomer.close()
		for _, reader := range []*client{c, newcomer} {
			if err := verify(ctx, reader, acknowledged[c.room], 2*perStep*len(upsets)); err != nil {
				return err
			}
		}
		repeated += c.repeated
	}
	fmt.Fprintf(out, "%d messages are acknowledged, after %d were sent again\n", total, repeated)
	fmt.Fprintln(out, "each is there once and in order, for those who wrote it and for a newcomer")
	return nil
}

// verify checks that c is shown exactly the n lines that were acknowledged. It ends the room's
// history with a line of its own, so that any line too many would come before that.
func verify(ctx context.Context, c *client, acknowledged map[int]string, n int) error {
	end, err := c.post(ctx, request{ID: rand.Text(), Text: "end"})
	if err == nil {
		err = c.await(ctx, func() bool { return len(c.lines) > 0 && c.lines[len(c.lines)-1].Seq >= end.Seq })
	}
	if err != nil {
		return err
	}
	lines := slices.DeleteFunc(slices.Clone(c.lines), func(l Line) bool { return l.Text == "end" })
	if len(lines) != n || len(acknowledged) != n {
		return fmt.Errorf("%s saw %d lines in %s, where %d posts got %d places", c.user, len(lines), c.room, n, len(acknowledged))
	}
	for i, line := range lines {
		if line.Seq != i+1 || line.Text != acknowledged[line.Seq] {
			return fmt.Errorf("%s saw %+v in %s, where line %d is %q", c.user, line, c.room, i+1, acknowledged[i+1])
		}
	}
	return nil
}
