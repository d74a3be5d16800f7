package repotest

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
)

// layers lists the top-level folders, lowest first.
var layers = [][]string{
	{"internal"},
	{"xtc"},
	{"proc"},
	{"svr", "pg", "chan", "net", "aio", "http"},
	{"fsm", "sup", "tls", "ws"},
	{"node"},
	{"observe", "sim", "xproc", "batch", "durable"},
	{"cluster", "otelxtc"},
	{"examples", "bench", "cmd", "docs"},
}

// internalLayers lists the packages of internal, lowest first.
var internalLayers = [][]string{
	{"backoff", "cert", "errs", "gid", "ktls", "labels", "list", "park", "poll", "testenv", "text", "uring"},
	{"ctxwatch", "testcert", "exits", "flight", "loss", "sched", "timerq", "waits"},
	{"meter"},
	{"buf"},
	{"codec", "mailbox", "transport"},
	{"core"},
	{"call", "panel", "pids", "restarts", "simdisk", "simnet", "stall"},
	{"placement"},
	{"ledger", "looptest", "otptest", "pgtest", "remotetest", "repotest"},
	{"browsertest"},
}

// forCluster is what the module cluster may import from internal: its one seam with the
// runtime, and helpers that have no state.
var forCluster = []string{"internal/placement", "internal/backoff", "internal/cert", "internal/errs"}

// internalLayer returns the row of dir, or -1 if it is not in one.
func internalLayer(dir string) int {
	name := top(strings.TrimPrefix(dir, "internal/"))
	return slices.IndexFunc(internalLayers, func(row []string) bool { return slices.Contains(row, name) })
}

func top(dir string) string {
	first, _, _ := strings.Cut(dir, "/")
	return first
}

func layer(dir string) int {
	return slices.IndexFunc(layers, func(row []string) bool { return slices.Contains(row, top(dir)) })
}

// checkImport says why a file in from may not import to. Tests may import
// upwards, so that a package can be tested through the ones built on it, and so
// may their helpers looptest and ledger.
func checkImport(from, to string, test bool) error {
	switch {
	case top(from) == "cluster" && top(to) == "internal" && !slices.Contains(forCluster, to) && (!test || to != "internal/testenv"):
		return fmt.Errorf("%s is its own module and may not import %s", from, to)
	case !test && from != "internal/browsertest" && (to == "internal/looptest" || to == "internal/ledger"):
		return fmt.Errorf("%s imports %s outside its tests", from, to)
	case test || from == "internal/looptest" || from == "internal/ledger" || layer(to) < layer(from):
		return nil
	case top(from) == top(to) && (top(from) != "internal" || internalLayer(to) < internalLayer(from)):
		return nil
	}
	return fmt.Errorf("%s imports %s, which is not in a lower layer", from, to)
}

func TestImportsPointDown(t *testing.T) {
	for _, f := range sources(t) {
		if layer(f.dir) < 0 && f.dir != "." || top(f.dir) == "internal" && internalLayer(f.dir) < 0 {
			t.Errorf("%s: %s is in no layer", f.name, f.dir)
			continue
		}
		for _, spec := range f.Imports {
			if to, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, "\"`"), module+"/"); ok {
				if err := checkImport(f.dir, to, f.test); err != nil {
					t.Errorf("%s: %v", f.name, err)
				}
			}
		}
	}
}

func TestCheckImport(t *testing.T) {
	for _, c := range []struct {
		from, to string
		test, ok bool
	}{
		{"svr", "proc", false, true},
		{"internal/core", "internal/buf", false, true},
		{"internal/core", "internal/call", false, false},
		{"internal/mailbox", "internal/codec", false, false},
		{"internal/core", "proc", true, true},
		{"internal/core", "xtc", false, false},
		{"proc", "svr", false, false},
		{"svr", "pg", false, false},
		{"cluster", "node", false, true},
		{"cluster", "internal/placement", false, true},
		{"cluster", "internal/testenv", true, true},
		{"cluster", "internal/testenv", false, false},
		{"cluster", "internal/core", true, false},
	} {
		if err := checkImport(c.from, c.to, c.test); (err == nil) != c.ok {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestCoreLinksLittle(t *testing.T) {
	allowed := []string{module, "golang.org/x/sys", "github.com/google/btree", "github.com/petermattis/goid"}
	args := []string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", "./xtc", "./proc", "./svr", "./pg", "./net"}
	for _, dir := range []string{"sup", "fsm", "chan"} {
		if found, _ := fs.Glob(repo, dir+"/*.go"); found != nil {
			args = append(args, "./"+dir)
		}
	}
	for _, goos := range []string{"linux", "darwin", "windows"} {
		linked := strings.Fields(output(t, root, []string{"GOOS=" + goos}, "go", args...))
		slices.Sort(linked)
		for _, m := range slices.Compact(linked) {
			if !slices.Contains(allowed, m) {
				t.Errorf("on %s the core links %s", goos, m)
			}
		}
	}
}
