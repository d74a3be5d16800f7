package durable_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
)

// In each bug's code, BUG is true only when that bug has been asked for.
var bugs = []struct{ name, file, right, wrong string }{
	{
		"the answer leaves before the commit", "commit.go",
		"began := time.Now()", "began := time.Now(); for _, b := range c.writing { if BUG { b.release() } }",
	},
	{"a read ignores the epoch", "commit.go", "err == nil && results[i].Epoch", "!BUG && err == nil && results[i].Epoch"},
	{"a fenced write counts as committed", "commit.go", "err == nil && fenced[i]", "!BUG && err == nil && fenced[i]"},
	{"a call that is sent again runs again", "calls.go", "case past != nil:", "case past != nil && !BUG:"},
	{"a failed turn leaves its state in memory", "turn.go", "(effects{}); t.ran {", "(effects{}); t.ran && !BUG {"},
	{
		"a message's removal is not in its turn", "inbox.go",
		"b.write.Handled = append(b.write.Handled, task.Seq)",
		"if BUG { defer s.p.SignalTurn(nil, step(func() error { s.commit(in, new(turn), ending{}, func(b *batch) " +
			"{ b.dirty, b.write.Handled = true, append(b.write.Handled, task.Seq) }); return nil })); return }\n" +
			"b.write.Handled = append(b.write.Handled, task.Seq)",
	},
	{
		"a timer that is set in its own handler is removed", "calls.go",
		"b.timers.append(&t.timers)", "b.timers.append(&t.timers); if BUG && t.isTask { cause(b) }",
	},
}

// The simulation alone must find each bug. They are all built into one copy of the tests.
func TestPlantedBugsAreFound(t *testing.T) {
	testenv.NeedLong(t)
	dir, sources, overlay := t.TempDir(), map[string]string{}, map[string]string{}
	for i, bug := range bugs {
		if sources[bug.file] == "" {
			data, err := os.ReadFile(bug.file)
			ok(t, err)
			sources[bug.file] = string(data)
		}
		if strings.Count(sources[bug.file], bug.right) != 1 {
			t.Fatalf("%s does not have %q just once", bug.file, bug.right)
		}
		wrong := strings.ReplaceAll(bug.wrong, "BUG", fmt.Sprintf(`(planted == "%d")`, i))
		sources[bug.file] = strings.Replace(sources[bug.file], bug.right, wrong, 1)
	}
	sources["planted.go"] = `package durable; import "os"; var planted = os.Getenv("PLANTED")`
	for name, text := range sources {
		path, err := filepath.Abs(name)
		ok(t, err)
		overlay[path] = filepath.Join(dir, name)
		ok(t, os.WriteFile(overlay[path], []byte(text), 0o600))
	}
	data, err := json.Marshal(map[string]any{"Replace": overlay})
	ok(t, err)
	list, tests := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "tests.exe")
	ok(t, os.WriteFile(list, data, 0o600))
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", list, "-o", tests).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	simulate := func(bug int) (string, error) {
		cmd := exec.CommandContext(t.Context(), tests, "-test.run=^TestLedgerUnderFaults$")
		cmd.Env = append(os.Environ(), fmt.Sprint("PLANTED=", bug))
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	if out, err := simulate(-1); err != nil {
		t.Fatalf("with no bug: %v\n%s", err, out)
	}
	for i, bug := range bugs {
		out, err := simulate(i)
		if _, finding, found := strings.Cut(out, ": seed "); err == nil || !found {
			t.Errorf("not found: %s\n%s", bug.name, out)
		} else {
			t.Logf("%s: seed %.150s", bug.name, strings.SplitN(finding, "\n", 2)[0])
		}
	}
}
