// Package pgtest runs a PostgreSQL server of its own on loopback, for tests and benchmarks.
package pgtest

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
)

// ErrMissing means that PostgreSQL is not installed.
var ErrMissing = errors.New("PostgreSQL's initdb is not on PATH")

// A Server has its default settings, and so syncs each commit.
type Server struct {
	Addr     string
	password string
	bin, dir string
	cmd      *exec.Cmd
	logged   chan struct{} // closed at the end of its log
}

// New is Start for a test, which it skips if PostgreSQL is missing.
func New(tb testing.TB) *Server {
	tb.Helper()
	s, err := Start()
	if errors.Is(err, ErrMissing) {
		testenv.Missing(tb, "initdb")
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	return s
}

// Start makes a database in a temporary folder, and returns once that is served.
func Start() (*Server, error) {
	initdb, err := exec.LookPath("initdb")
	if err != nil {
		return nil, ErrMissing
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(initdb), password: rand.Text()}
	if s.dir, err = os.MkdirTemp("", "goxtc-postgres-"); err != nil {
		return nil, err
	}
	if err = s.create(); err == nil {
		err = s.listen()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) create() error {
	file := filepath.Join(s.dir, "password")
	if err := errors.Join(os.WriteFile(file, []byte(s.password), 0o600), giveAway(s.dir, file)); err != nil {
		return err
	}
	out, err := s.command("initdb", "-D", "data", "-U", "test", "--pwfile=password", "--auth=md5", "--no-sync", "--no-locale", "-E", "UTF8").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// listen tries again, since another program may take the port that it has found free.
func (s *Server) listen() (err error) {
	for range 5 {
		var l net.Listener
		if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return err
		}
		s.Addr = l.Addr().String()
		if err = errors.Join(l.Close(), s.Resume()); err == nil {
			break
		}
	}
	return err
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.Program(program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, unprivileged()
	return cmd
}

// Program returns the path of one that came with the server, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// URL returns the connection string of a database at addr, which is s.Addr or a relay to that.
func (s *Server) URL(addr, database string) string {
	return fmt.Sprintf("postgres://test:%s@%s/%s?sslmode=disable", s.password, addr, database)
}

// Resume starts the server after Crash, at the same address.
func (s *Server) Resume() error {
	_, port, _ := net.SplitHostPort(s.Addr)
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "")
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if said.WriteString(lines.Text() + "\n"); strings.Contains(lines.Text(), "ready to accept connections") {
			logged := make(chan struct{})
			s.cmd, s.logged = cmd, logged
			go func() {
				_, _ = io.Copy(io.Discard, log)
				close(logged)
			}()
			return nil
		}
	}
	return fmt.Errorf("postgres has exited (%w):\n%s", cmd.Wait(), &said)
}

// Crash stops the server with no checkpoint, so that it has to recover from its log.
func (s *Server) Crash() {
	if s.cmd != nil {
		_ = s.cmd.Process.Signal(crashSignal) // it may have exited
		<-s.logged
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Close stops the server and removes its data.
func (s *Server) Close() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}
