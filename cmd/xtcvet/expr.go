package main

import (
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
)

// eval runs an expression whose value is used.
func (f *flow) eval(e ast.Expr, s *state) {
	if f.outcome(e, s) {
		s.lost = true
	}
}

// discard runs an expression whose value is dropped.
func (f *flow) discard(e ast.Expr, s *state) {
	if p, _ := f.placeOf(e); p == "" {
		f.outcome(e, s)
	}
}

// glance runs an expression whose memory is not read, as in len(e).
func (f *flow) glance(e ast.Expr, s *state) {
	if p, _ := f.placeOf(e); !s.dead[f.source(e)] || p == "" {
		f.eval(e, s)
	}
}

// outcome runs e, and reports whether its value is the result of the call
// under study, which says that it succeeded.
func (f *flow) outcome(e ast.Expr, s *state) bool {
	e = ast.Unparen(e)
	if p, t := f.placeOf(e); p != "" {
		if sel, ok := e.(*ast.SelectorExpr); ok && f.isRelease(sel) {
			return false
		}
		if s.dead[holder(p, t)] {
			f.reportUse(e)
		}
		return s.is(outcomeFact, p)
	}
	switch e := e.(type) {
	case *ast.CallExpr:
		return f.call(e, s)
	case *ast.FuncLit:
		// It may run after the handle has been replaced, or only after a failure.
		ast.Inspect(e, func(n ast.Node) bool {
			if id, ok := n.(*ast.Ident); ok && s.is(outcomeFact, f.variable(f.info.Uses[id])) {
				s.lost = true
			}
			return true
		})
	case *ast.UnaryExpr:
		f.unary(e, s)
	case *ast.BinaryExpr:
		f.binary(e, s)
	default:
		f.children(e, s)
	}
	return false
}

func (f *flow) isRelease(sel *ast.SelectorExpr) bool {
	fn, _ := f.info.Uses[sel.Sel].(*types.Func)
	return rules[funcName(fn)].releases
}

func (f *flow) children(n ast.Node, s *state) {
	var list []ast.Expr
	ast.Inspect(n, func(child ast.Node) bool {
		if pair, ok := child.(*ast.KeyValueExpr); ok {
			child = pair.Value
		}
		if e, ok := child.(ast.Expr); ok && child != n {
			list = append(list, e)
			return false
		}
		return true
	})
	f.evalAll(list, s)
}

// evalAll runs arguments, results or elements. A handle may travel beside the
// error that says whether it is still valid.
func (f *flow) evalAll(list []ast.Expr, s *state) {
	run := f.eval
	for _, e := range list {
		if p, _ := f.placeOf(e); s.is(outcomeFact, p) {
			run = f.glance
		}
	}
	for _, e := range list {
		run(e, s)
	}
}

func (f *flow) unary(e *ast.UnaryExpr, s *state) {
	if p, _ := f.placeOf(e.X); e.Op == token.AND && p != "" {
		s.lost = s.lost || s.is(outcomeFact, p)
		s.forget(p)
	} else if elem, ok := e.X.(*ast.IndexExpr); ok && e.Op == token.AND {
		f.glance(elem.X, s)
		f.eval(elem.Index, s)
	} else {
		f.eval(e.X, s)
	}
	if e.Op == token.ARROW {
		s.yield()
	}
}

func (f *flow) binary(e *ast.BinaryExpr, s *state) {
	if e.Op != token.LAND && e.Op != token.LOR {
		f.glance(e.X, s) // a handle or a slice can only be compared
		f.glance(e.Y, s)
		return
	}
	// The right side runs only on some paths, and the value goes out of sight.
	f.branch(e, s.clone())
	s.lost = s.lost || len(s.dead) > 0
}

func (f *flow) call(call *ast.CallExpr, s *state) bool {
	f.operands(call, s)
	// A function that is called or handed over here runs with what is dead now.
	for _, e := range append([]ast.Expr{call.Fun}, call.Args...) {
		if lit, ok := ast.Unparen(e).(*ast.FuncLit); ok && len(s.dead) > 0 && !f.isBuiltin(call, "append") {
			f.walk(f.cfgs.FuncLit(lit), s)
		}
	}
	fn := f.callee(call)
	name := funcName(fn)
	if tv := f.info.Types[call.Fun]; !tv.IsType() && !tv.IsBuiltin() && !prints(name) &&
		!hasPrefix(name, "xtc.", "go:errors.") && !rules[name].send {
		s.yield()
	}
	s.lost = s.lost || givesUp(fn)
	if call != f.site || s.is(emptyFact, f.taken) {
		return false
	}
	for _, p := range s.aliases(f.taken) {
		s.dead[p] = true
	}
	return f.rule.mayFail
}

func (f *flow) isBuiltin(call *ast.CallExpr, name string) bool {
	return f.info.Types[call.Fun].IsBuiltin() && types.ExprString(call.Fun) == name
}

// operands runs the parts of a call, but not the call.
func (f *flow) operands(call *ast.CallExpr, s *state) {
	f.eval(call.Fun, s)
	switch name := f.calleeName(call); {
	case rules[name].releases || f.isBuiltin(call, "len") || f.isBuiltin(call, "cap"):
		for _, arg := range call.Args {
			f.glance(arg, s)
		}
	case prints(name):
		for _, arg := range call.Args {
			f.outcome(arg, s)
		}
	default:
		f.evalAll(call.Args, s)
	}
}

func (f *flow) reportUse(e ast.Expr) {
	if sel, ok := e.(*ast.SelectorExpr); ok {
		if _, method := f.info.Uses[sel.Sel].(*types.Func); method {
			e = sel.X
		}
	}
	subject, verb := types.ExprString(e), "moved"
	if f.rule.releases {
		verb = "released"
	}
	what := "it"
	if _, slice := f.info.TypeOf(e).Underlying().(*types.Slice); slice {
		what = "its Buf"
	}
	at := f.lineOf(f.site.Pos())
	f.report(e, subject, "%s is used after %s was %s by %s at %s:%d",
		subject, what, verb, f.callee(f.site).Name(), filepath.Base(at.file), at.n)
}
