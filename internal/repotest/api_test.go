package repotest

import (
	"flag"
	"fmt"
	"go/types"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

const (
	// apiFile has a line for each thing that a program can use today, as Go's own api
	// folder does. An incompatible change makes a line untrue.
	apiFile = "docs/api.txt"

	// keptFile has the lines of the last release whose names its user docs show.
	keptFile = "internal/repotest/testdata/kept.txt"
)

var (
	record  = flag.Bool("record", false, "rewrite "+apiFile)
	release = flag.Bool("release", false, "rewrite "+keptFile)
)

// apiModules are those with public packages, the root last.
var apiModules = []string{"cluster", "durable/sqlite", "durable/postgres", "otelxtc", "ws", "."}

func TestAPIKeepsItsPromises(t *testing.T) {
	all := sources(t)
	var now []string
	for _, dir := range apiModules {
		now = append(now, loadAPI(t, all, dir)...)
	}
	slices.Sort(now)
	if *record {
		writeLines(t, apiFile, now)
	}
	recorded := readLines(t, apiFile)
	for _, line := range missing(now, recorded) {
		t.Errorf("new; run make api: %s", line)
	}
	for _, line := range missing(recorded, now) {
		t.Errorf("gone; run make api: %s", line)
	}
	for _, line := range unexplained(readLines(t, keptFile), now, read(t, "CHANGELOG.md")) {
		t.Errorf("the last release's docs show this, so keep it, or name it in CHANGELOG.md with the upgrade step: %s", line)
	}
	if *release && !t.Failed() {
		writeLines(t, keptFile, shown(now, userDocsCode(t)))
	}
}

func readLines(t *testing.T, name string) []string {
	return strings.Split(strings.TrimSpace(read(t, name)), "\n")
}

func writeLines(t *testing.T, name string, lines []string) {
	if err := os.WriteFile(path.Join(root, name), []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

func missing(want, have []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(line string) bool { return line == "" || slices.Contains(have, line) })
}

func loadAPI(t *testing.T, all []source, dir string) (lines []string) {
	var public []string
	for _, f := range all {
		holds := func(m string) bool { return m == "." || strings.HasPrefix(f.dir+"/", m+"/") }
		if apiModules[slices.IndexFunc(apiModules, holds)] == dir && !f.test && f.Name.Name != "main" && !isInternal(f.dir) && !slices.Contains(public, module+"/"+f.dir) {
			public = append(public, module+"/"+f.dir)
		}
	}
	pkgs, err := packages.Load(&packages.Config{Mode: packages.NeedTypes, Dir: path.Join(root, dir), Context: t.Context()}, public...)
	if err != nil || len(pkgs) == 0 || packages.PrintErrors(pkgs) > 0 {
		t.Fatalf("loading %s: %v", public, err)
	}
	for _, p := range pkgs {
		lines = append(lines, describeAPI(p.Types)...)
	}
	return lines
}

func describeAPI(pkg *types.Package) (lines []string) {
	show := func(t types.Type) string {
		return types.TypeString(unnamed(t), func(p *types.Package) string {
			if p == pkg {
				return ""
			}
			return strings.TrimPrefix(p.Path(), module+"/")
		})
	}
	add := func(format string, args ...any) {
		lines = append(lines, strings.TrimPrefix(pkg.Path(), module+"/")+": "+fmt.Sprintf(format, args...))
	}
	for _, name := range pkg.Scope().Names() {
		obj := pkg.Scope().Lookup(name)
		if !obj.Exported() {
			continue
		}
		switch obj := obj.(type) {
		case *types.Const:
			add("const %s %s = %s", name, show(obj.Type()), obj.Val().ExactString())
		case *types.Var:
			add("var %s %s", name, show(obj.Type()))
		case *types.Func:
			add("func %s%s%s", name, typeParams(obj.Signature().TypeParams(), show), show(obj.Type())[len("func"):])
		case *types.TypeName:
			describeType(obj, show, add)
		}
	}
	return lines
}

func describeType(obj *types.TypeName, show func(types.Type) string, add func(string, ...any)) {
	name := obj.Name()
	named, ok := obj.Type().(*types.Named)
	if !ok {
		add("type %s = %s", name, show(types.Unalias(obj.Type())))
		return
	}
	head := "type " + name + typeParams(named.TypeParams(), show)
	switch u := named.Underlying().(type) {
	case *types.Struct:
		add("%s struct", head)
		if types.Comparable(named) {
			add("comparable %s", name)
		}
		unkeyed := u.NumFields() > 0
		var fields []string
		for f := range u.Fields() {
			if unkeyed, fields = unkeyed && f.Exported(), append(fields, f.Name()); f.Exported() {
				add("field %s.%s %s", name, f.Name(), show(f.Type()))
			}
		}
		if unkeyed { // a literal without keys breaks if a field is added
			add("literal %s{%s}", name, strings.Join(fields, ", "))
		}
	case *types.Interface:
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name())
		}
		if slices.ContainsFunc(slices.Collect(u.Methods()), func(m *types.Func) bool { return !m.Exported() }) {
			methods = []string{"sealed"} // nobody else implements it, so it may grow
		}
		add("%s interface{%s}", head, strings.Join(methods, ", "))
	default:
		if under := show(u); strings.Contains(under, "internal/") {
			add("%s opaque", head)
		} else {
			add("%s %s", head, under)
		}
	}
	byValue := types.NewMethodSet(named)
	for _, set := range []*types.MethodSet{byValue, types.NewMethodSet(types.NewPointer(named))} {
		for m := range set.Methods() {
			if f := m.Obj(); f.Exported() && set == byValue {
				add("method %s.%s%s", name, f.Name(), show(m.Type())[len("func"):])
			} else if f.Exported() && byValue.Lookup(nil, f.Name()) == nil {
				add("method *%s.%s%s", name, f.Name(), show(m.Type())[len("func"):])
			}
		}
	}
}

func typeParams(list *types.TypeParamList, show func(types.Type) string) string {
	var params []string
	for p := range list.TypeParams() {
		params = append(params, p.Obj().Name()+" "+show(p.Constraint()))
	}
	if params == nil {
		return ""
	}
	return "[" + strings.Join(params, ", ") + "]"
}

// unnamed drops the names of a function's parameters, which callers cannot rely on.
func unnamed(t types.Type) types.Type {
	sig, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(0, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(sig.Params()), strip(sig.Results()), sig.Variadic())
}
