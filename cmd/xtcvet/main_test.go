package main

import (
	"go/types"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/tools/go/analysis/analysistest"
	"golang.org/x/tools/go/packages"
)

const root = "../.."

// With this variable set, the test binary is the command.
const asCommand = "XTCVET_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	debug.SetGCPercent(400) // nearly all that the type checker allocates stays live
	m.Run()
}

func plainOnly(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the checker shares nothing between goroutines, and is many times slower under the detector")
	}
	t.Parallel()
}

func TestCases(t *testing.T) {
	plainOnly(t)
	dir, err := filepath.Abs(root)
	if err != nil {
		t.Fatal(err)
	}
	analysistest.Run(t, dir, analyzer, "./cmd/xtcvet/testdata/cases")
}

// tiny stands in for goxtc, since each run reads every dependency from its source.
var tiny = fstest.MapFS{
	"go.mod": {Data: []byte("module github.com/goxtc/goxtc\n\ngo 1.26\n")},
	"xtc/buf.go": {Data: []byte(`package xtc

type Buf struct{}

func (Buf) Len() int { return 0 }
func (Buf) Release() {}
`)},
	"clean/clean.go":   {Data: sizeAfter("defer b.Release()")},
	"faulty/faulty.go": {Data: sizeAfter("b.Release()")},
}

func sizeAfter(statement string) []byte {
	return []byte(`package p

import "github.com/goxtc/goxtc/xtc"

func size(b xtc.Buf) int {
	` + statement + `
	return b.Len()
}
`)
}

func TestCommand(t *testing.T) {
	plainOnly(t)
	module := t.TempDir()
	if err := os.CopyFS(module, tiny); err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for name, command := range map[string][]string{"alone": {self}, "vet": {"go", "vet", "-vettool=" + self}} {
		t.Run(name, func(t *testing.T) {
			check := func(dir string) (string, error) {
				cmd := exec.CommandContext(t.Context(), command[0], append(command[1:], dir)...)
				cmd.Dir, cmd.Env = module, append(os.Environ(), asCommand+"=1", "GOWORK=off")
				out, err := cmd.CombinedOutput()
				return string(out), err
			}
			if out, err := check("./clean"); err != nil || out != "" {
				t.Errorf("clean: %v\n%s", err, out)
			}
			const want = "faulty.go:7:9: b is used after it was released by Release at faulty.go:6"
			if out, err := check("./faulty"); err == nil || !strings.Contains(out, want) {
				t.Errorf("faulty: %v\n%s", err, out)
			}
		})
	}
}

// Each rule must fit a real function, and each public function that is given a
// Buf or a Msg must have a rule or be known to borrow it.
func TestRulesCoverTheAPI(t *testing.T) {
	plainOnly(t)
	borrows := map[string]bool{"xtc.Buf.Bytes": true, "xtc.Buf.Len": true, "xtc.Buf.Cap": true}
	unseen := maps.Clone(rules)
	for _, fn := range slices.Concat(publicFuncs(t, root), publicFuncs(t, root+"/cluster")) {
		name, sig := funcName(fn), fn.Signature()
		r := rules[name]
		delete(unseen, name)
		operands := map[operand]types.Type{}
		if sig.Recv() != nil {
			operands[receiver] = sig.Recv().Type()
		}
		for i := range sig.Params().Len() {
			operands[operand(i+1)] = sig.Params().At(i).Type()
		}
		for o, typ := range operands {
			if isHandle(typ) && r.takes != o && !borrows[name] {
				t.Errorf("%s is given a %s: add it to rules, or to borrows", name, typeName(typ))
			}
		}
		if _, generic := operands[r.takes].(*types.TypeParam); r.takes > 0 && !generic && !isHandle(operands[r.takes]) {
			t.Errorf("%s: argument %d is not a handle", name, r.takes)
		}
		if r.receives != nothing && !isProc(operands[r.receives]) {
			t.Errorf("%s: operand %d is not a process", name, r.receives)
		}
		onlyError := sig.Results().Len() == 1 && slices.Contains([]string{"error", "pg.Report"}, typeName(sig.Results().At(0).Type()))
		if r.send && !onlyError {
			t.Errorf("%s does not return just an error", name)
		} else if !r.send && onlyError && strings.HasPrefix(fn.Name(), "Send") && sig.Recv() != nil {
			t.Errorf("%s is a send: add it to rules", name)
		}
	}
	for name := range unseen {
		t.Errorf("%s has a rule, but does not exist", name)
	}
}

func publicFuncs(t *testing.T, dir string) (all []*types.Func) {
	pkgs, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName}, "./...")
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, p := range pkgs {
		if p.Name != "main" && !hasPart(p.PkgPath, "internal", "examples", "devetcd") { // the last would build etcd's server
			paths = append(paths, p.PkgPath)
		}
	}
	pkgs, err = packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedTypes}, paths...)
	if err != nil || packages.PrintErrors(pkgs) > 0 {
		t.Fatal("the packages do not load: ", err)
	}
	for _, p := range pkgs {
		for _, name := range p.Types.Scope().Names() {
			obj := p.Types.Scope().Lookup(name)
			if fn, ok := obj.(*types.Func); ok && obj.Exported() {
				all = append(all, fn)
			}
			if _, isType := obj.(*types.TypeName); !isType || !obj.Exported() {
				continue
			}
			if named, ok := obj.Type().(*types.Named); ok {
				for fn := range named.Methods() {
					if fn.Exported() {
						all = append(all, fn)
					}
				}
			}
		}
	}
	return all
}

func hasPart(path string, parts ...string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(s string) bool { return slices.Contains(parts, s) })
}
