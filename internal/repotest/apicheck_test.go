package repotest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"testing"
)

func TestAPIRecordTellsBreaksFromAdditions(t *testing.T) {
	describe := func(src string) []string {
		fset := token.NewFileSet()
		f, err := parser.ParseFile(fset, "p.go", "package p;"+src, 0)
		if err != nil {
			t.Fatal(err)
		}
		pkg, err := new(types.Config).Check("p", fset, []*ast.File{f}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return describeAPI(pkg)
	}
	for _, c := range []struct {
		before, after string
		breaks        bool
	}{
		{"func F(a int) {}", "func F(b int) {}; func G() {}", false},
		{"func F(a int) {}", "func F(a int, b ...int) {}", true},
		{"func F[T any](T) {}", "func F[T comparable](T) {}", true},
		{"const C = 1", "const C = 2", true},
		{"var V error", "", true},
		{"type T struct{ A int; _ int }", "type T struct{ A, B int; _ int }", false},
		{"type T struct{ A int }", "type T struct{ A, B int }", true},
		{"type T struct{ a int }", "type T struct{ a []int }", true},
		{"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		{"type I interface{ M() }", "type I interface{ M(); N() }", true},
		{"type I interface{ m() }", "type I interface{ m(); N() }", false},
		{"type I interface{ M() }", "type I interface{ M() int }", true},
	} {
		if lost := missing(describe(c.before), describe(c.after)); (len(lost) > 0) != c.breaks {
			t.Errorf("%s -> %s: lost %q", c.before, c.after, lost)
		}
	}
}
