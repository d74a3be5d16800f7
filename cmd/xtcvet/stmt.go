package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// step runs one node of a block.
func (f *flow) step(n ast.Node, s *state) []*state {
	switch n := n.(type) {
	case *ast.AssignStmt:
		if sw, ok := f.parent[n].(*ast.TypeSwitchStmt); ok && sw.Assign == n {
			for _, clause := range sw.Body.List {
				s.forget(f.variable(f.info.Implicits[clause]))
			}
		}
		if n.Tok == token.ASSIGN || n.Tok == token.DEFINE {
			return f.assign(n.Lhs, n.Rhs, s)
		}
		f.eval(n.Rhs[0], s)
		f.eval(n.Lhs[0], s)
		f.advance(n.Lhs[0], s)
	case *ast.ValueSpec:
		return f.declare(n, s)
	case *ast.IncDecStmt:
		f.eval(n.X, s)
		f.advance(n.X, s)
	case *ast.ExprStmt:
		f.discard(n.X, s)
	case *ast.GoStmt:
		f.discard(n.Call, s)
	case *ast.DeferStmt:
		f.operands(n.Call, s)
	case ast.Expr:
		f.header(n, s)
	default:
		f.children(n, s)
	}
	return []*state{s}
}

// header runs an expression at the head of a switch, a range or a select's case.
func (f *flow) header(e ast.Expr, s *state) {
	switch stmt := f.parent[e].(type) {
	case *ast.SwitchStmt:
		s.forget(tagOf(stmt))
		if f.outcome(e, s) {
			s.set(outcomeFact, tagOf(stmt))
		}
	case *ast.RangeStmt:
		if e == stmt.X && stmt.Value != nil {
			f.eval(e, s)
		} else if e == stmt.X {
			f.glance(e, s)
		}
	}
}

func tagOf(sw *ast.SwitchStmt) place { return place(fmt.Sprintf("{%d:switch.", sw.Pos())) }

func (f *flow) declare(spec *ast.ValueSpec, s *state) []*state {
	var names []ast.Expr
	for _, name := range spec.Names {
		names = append(names, name)
	}
	if len(spec.Values) > 0 {
		return f.assign(names, spec.Values, s)
	}
	for _, name := range names {
		if p, t := f.placeOf(name); p != "" {
			s.forget(p)
			s.set(emptyFact, holder(p, t))
			if isBool(t) {
				s.facts[string(p)] = false
			}
		}
	}
	return []*state{s}
}

func isBool(t types.Type) bool {
	b, ok := t.Underlying().(*types.Basic)
	return ok && b.Info()&types.IsBoolean != 0
}

func (f *flow) assign(lhs, rhs []ast.Expr, s *state) []*state {
	if p, t := f.placeOf(lhs[0]); len(lhs) == 1 && p != "" && isBool(t) {
		yes, no := f.branch(rhs[0], s)
		all := slices.Concat(yes, no)
		for i, s := range all {
			s.forget(p)
			s.facts[string(p)] = i < len(yes)
		}
		return all
	}
	// Every value is taken before any is stored, by way of a place of its own.
	temp := func(i int) place { return place(fmt.Sprintf("{temp%d.", i)) }
	for i, e := range rhs {
		if len(lhs) > len(rhs) {
			i = len(lhs) - 1 // where a call's error goes
		}
		if isBlank(lhs[i]) {
			f.discard(e, s)
		} else if f.outcome(e, s) {
			s.set(outcomeFact, temp(i))
		} else if len(lhs) == len(rhs) {
			_, empty := f.literalBuf(e)
			link(s, temp(i), f.source(e), empty)
		}
	}
	for i, e := range lhs {
		p, t := f.placeOf(e)
		if p == "" {
			f.eval(e, s)
		}
		if _, indirect := ast.Unparen(e).(*ast.StarExpr); indirect {
			s.yield()
		}
		s.forget(p)
		link(s, holder(p, t), temp(i), false)
		if s.is(outcomeFact, temp(i)) {
			s.set(outcomeFact, p)
			s.lost = s.lost || p == ""
		}
		s.forget(temp(i))
	}
	return []*state{s}
}

// link makes to a copy of from. A dead one has been reported, so its copy is not dead.
func link(s *state, to, from place, empty bool) {
	if to == "" {
		return
	}
	if empty || s.is(emptyFact, from) {
		s.set(emptyFact, to)
		return
	}
	for _, p := range s.aliases(from) {
		s.same[[2]place{to, p}], s.same[[2]place{p, to}] = true, true
	}
}

func isBlank(e ast.Expr) bool {
	id, ok := e.(*ast.Ident)
	return ok && id.Name == "_"
}
