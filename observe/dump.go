package observe

import (
	"bufio"
	"fmt"
	"io"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/restarts"
	"github.com/goxtc/goxtc/xtc"
)

// Dump writes a line for each of l's processes: what it is, what it waits for and on
// whom, and what is in its mailbox. The lines are for people, and may change. Names are
// quoted, and goroutines are numbered as in stack traces.
//
// It needs no process to answer, so it works on a loop that hangs. Waits for anything
// but mail or another process show only if the loop was being observed when they began.
func Dump(w io.Writer, l *xtc.Loop) error {
	out, n := bufio.NewWriter(w), 0
	for e := range entries((*core.Loop)(l)) {
		if _, err := out.Write(appendLine(out.AvailableBuffer(), e)); err != nil {
			return err
		}
		n++
	}
	for _, c := range restarts.All((*core.Loop)(l)) {
		fmt.Fprintf(out, "child %q of %v, restarting after %q; restarts %d, next try in %v\n",
			c.ID, c.Supervisor.PID(), meter.ReasonText(c.Reason), c.Restarts, max(0, time.Until(c.NextTry)).Round(time.Millisecond))
	}
	fmt.Fprintf(out, "processes: %d\n", n)
	return out.Flush()
}

func appendLine(b []byte, e *entry) []byte {
	s := &e.Snapshot
	b = append(b, e.p.PID().String()...)
	if s.Name != "" {
		b = fmt.Appendf(b, " %q", s.Name)
	}
	b = fmt.Appendf(b, " %s, %s", s.Kind, s.State)
	if s.WaitsFor != "" && s.State != "idle" {
		b = fmt.Appendf(b, ", waits for %q", s.WaitsFor)
	}
	if s.WaitsOn != nil {
		b = fmt.Appendf(b, " from %s", s.WaitsOn.Label())
	}
	b = fmt.Appendf(b, "; depth %d (%d B), peak %d, handled %d, refused %d", s.Depth, s.Bytes, s.Peak, s.Received, s.Refused)
	if r := s.Role; r.Supervisor != nil {
		b = fmt.Appendf(b, "; child %q of %v, restarts %d", r.ID, r.Supervisor.PID(), r.Restarts)
	}
	if s.Goroutine != 0 {
		b = fmt.Appendf(b, "; goroutine %d", s.Goroutine)
	}
	return append(b, '\n')
}
