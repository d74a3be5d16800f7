package xproc

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/goxtc/goxtc/xtc"
)

const (
	maxTail = 4096
	maxLine = 256
)

// An ExitError is the exit reason of a process whose OS process has ended under it. It
// unwraps to why the parent killed it, if it did. Otherwise that of an entry's child
// matches [xtc.ErrNodeDown].
type ExitError struct {
	_ struct{}

	Name  string // of the entry, or of a port's program
	OSPID int

	// Code is the exit status, or -1 if a signal left none.
	Code int

	// Signal is the one that ended the child, or nil. Go's runtime catches some, such
	// as SIGSEGV, and exits with status 2; then both are set.
	Signal os.Signal

	// Crash is the first line of the Go runtime's report, after a panic outside any
	// process, a fatal error or a fatal signal.
	Crash string

	// Stderr is the last 4 KiB that the child wrote there.
	Stderr string

	cause error
}

// Error gives one line, with the crash or else the last line of Stderr.
func (e *ExitError) Error() string {
	s := fmt.Sprintf("xproc: child %q (pid %d): ", e.Name, e.OSPID)
	if e.Signal != nil {
		s += "signal: " + e.Signal.String()
	} else {
		s += fmt.Sprint("exit status ", e.Code)
	}
	if e.cause != nil && e.cause != xtc.ErrNodeDown {
		s += ": " + e.cause.Error()
	}
	last := strings.TrimSpace(e.Stderr)
	switch last = last[strings.LastIndexByte(last, '\n')+1:]; {
	case e.Crash != "":
		s += fmt.Sprintf(": %q", e.Crash)
	case last != "":
		s += fmt.Sprintf(": stderr ends %.*q", maxLine, last)
	}
	return s
}

// Unwrap returns the cause, or nil.
func (e *ExitError) Unwrap() error { return e.cause }

// exitError describes a child that has been reaped.
func (c *child) exitError(cause error) *ExitError {
	state := c.cmd.ProcessState // nil if something else has reaped it
	e := &ExitError{Name: c.name, OSPID: c.cmd.Process.Pid, Code: state.ExitCode(), cause: cause}
	var crash string
	if e.Stderr, crash = c.stderr.read(); e.Code == 2 || e.Code == -1 {
		e.Crash = crash
	}
	if state != nil {
		e.Signal = signalOf(state, e.Crash)
	}
	return e
}

// crashLine matches how the Go runtime begins a report. Its stacks follow, and would
// push that line out of the tail.
var crashLine = regexp.MustCompile(`^(panic: |fatal error: |SIG[A-Z]+: |Exception 0x)`)

// A tail keeps the end of a child's stderr.
type tail struct {
	mu    sync.Mutex
	last  []byte
	line  []byte // the start of the current one
	crash string
}

// copy reads r to its end. A w that fails must not make the child's writes fail or wait.
func (t *tail) copy(w io.Writer, r io.Reader) {
	buf := make([]byte, maxTail)
	for {
		n, err := r.Read(buf)
		if n > 0 {
			t.add(buf[:n])
			_, _ = w.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

func (t *tail) add(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, p...)
	t.last = t.last[max(0, len(t.last)-maxTail):]
	for part := range bytes.Lines(p) {
		t.line = append(t.line, part[:min(len(part), maxLine-len(t.line))]...)
		if part[len(part)-1] == '\n' {
			if crashLine.Match(t.line) {
				t.crash = string(bytes.TrimSpace(t.line))
			}
			t.line = t.line[:0]
		}
	}
}

func (t *tail) read() (last, crash string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.last), t.crash
}
