// Xtcvet finds mistakes of ownership in programs that use goxtc.
//
// Usage:
//
//	xtcvet [packages]
//	go vet -vettool=$(command -v xtcvet) [packages]
//
// It reports the use of a Buf, a Msg or a slice from Bytes after a move or a
// release, a send whose error is ignored, and a receive from a goroutine that
// is not the process's own. The comment //xtcvet:ignore silences its line.
package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/passes/ctrlflow"
	"golang.org/x/tools/go/analysis/singlechecker"
)

func main() { singlechecker.Main(analyzer) }

var analyzer = &analysis.Analyzer{
	Name: "xtcvet",
	Doc: `check the ownership of goxtc's buffers and mailboxes

It reports the use of a Buf, a Msg or a slice from Bytes after a move or a
release, a send whose error is ignored, and a receive from a goroutine that is
not the process's own. The comment //xtcvet:ignore silences its line.`,
	Requires: []*analysis.Analyzer{ctrlflow.Analyzer},
	Run:      run,
}

// A checker checks one package.
type checker struct {
	pass *analysis.Pass
	info *types.Info
	cfgs *ctrlflow.CFGs

	quiet   map[line]bool // silenced by a comment
	said    map[finding]bool
	escaped map[*types.Var]bool // may be assigned behind a call
	parent  map[ast.Node]ast.Node
	decls   map[*types.Func]*ast.FuncDecl
}

type line struct {
	file string
	n    int
}

type finding struct {
	line
	subject string
}

func run(pass *analysis.Pass) (any, error) {
	c := &checker{
		pass:    pass,
		info:    pass.TypesInfo,
		cfgs:    pass.ResultOf[ctrlflow.Analyzer].(*ctrlflow.CFGs),
		quiet:   map[line]bool{},
		said:    map[finding]bool{},
		escaped: map[*types.Var]bool{},
		parent:  map[ast.Node]ast.Node{},
		decls:   map[*types.Func]*ast.FuncDecl{},
	}
	var calls []*ast.CallExpr
	for _, f := range pass.Files {
		c.readComments(f)
		ast.PreorderStack(f, nil, func(n ast.Node, stack []ast.Node) bool {
			if len(stack) > 0 {
				c.parent[n] = stack[len(stack)-1]
			}
			c.noteEscape(n)
			switch n := n.(type) {
			case *ast.CallExpr:
				calls = append(calls, n)
			case *ast.FuncDecl:
				if fn, ok := c.info.Defs[n.Name].(*types.Func); ok && n.Body != nil {
					c.decls[fn] = n
				}
			}
			return true
		})
	}
	for _, call := range calls {
		r := c.ruleOf(call)
		if r.send {
			c.checkError(call)
		}
		if r.takes != nothing {
			c.checkUses(call, r)
		}
		c.checkReceive(call)
	}
	return nil, nil
}

func (c *checker) readComments(f *ast.File) {
	for _, group := range f.Comments {
		for _, comment := range group.List {
			if strings.Contains(comment.Text+" ", "//xtcvet:ignore ") {
				c.quiet[c.lineOf(comment.Pos())] = true
			}
		}
	}
}

func (c *checker) lineOf(pos token.Pos) line {
	p := c.pass.Fset.Position(pos)
	return line{p.Filename, p.Line}
}

// report makes one report for each line and subject.
func (c *checker) report(n ast.Node, subject, format string, args ...any) {
	f := finding{c.lineOf(n.Pos()), subject}
	if c.quiet[f.line] || c.said[f] {
		return
	}
	c.said[f] = true
	c.pass.Report(analysis.Diagnostic{Pos: n.Pos(), End: n.End(), Message: fmt.Sprintf(format, args...)})
}

// checkError reports a send that stands alone as a statement.
func (c *checker) checkError(call *ast.CallExpr) {
	switch c.parent[call].(type) {
	case *ast.ExprStmt, *ast.GoStmt, *ast.DeferStmt:
		name := c.callee(call).Name()
		c.report(call, name, "%s of %s is ignored: handle it, or assign it to _", typeName(c.info.TypeOf(call)), name)
	}
}

// enclosing returns the innermost function around n, or nil.
func (c *checker) enclosing(n ast.Node) ast.Node {
	for n = c.parent[n]; n != nil; n = c.parent[n] {
		switch n.(type) {
		case *ast.FuncLit, *ast.FuncDecl:
			return n
		}
	}
	return nil
}

func declaredIn(v *types.Var, n ast.Node) bool { return n.Pos() <= v.Pos() && v.Pos() < n.End() }
