package main

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"strings"
)

// callMark is in the text of each condition that calls a function.
const callMark = "()"

// branchAll is branch for the test at the end of a block, which may be a case.
func (f *flow) branchAll(test ast.Expr, states []*state) (yes, no []*state) {
	var sw *ast.SwitchStmt
	if clause, ok := f.parent[test].(*ast.CaseClause); ok {
		sw, _ = f.parent[f.parent[clause]].(*ast.SwitchStmt)
	}
	for _, s := range states {
		var y, n []*state
		switch {
		case sw == nil || sw.Tag == nil:
			y, n = f.branch(test, s)
		case s.is(outcomeFact, tagOf(sw)):
			y, n = decided(s, f.info.Types[test].IsNil())
		default:
			f.eval(test, s)
			y, n = assume(s, equality(f.text(sw.Tag), f.text(test)))
		}
		yes, no = append(yes, y...), append(no, n...)
	}
	return yes, no
}

// branch runs a condition, and returns the states in which it holds and fails.
func (f *flow) branch(e ast.Expr, s *state) (yes, no []*state) {
	e = ast.Unparen(e)
	if v := f.info.Types[e].Value; v != nil && v.Kind() == constant.Bool {
		return decided(s, constant.BoolVal(v))
	}
	switch e := e.(type) {
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			no, yes = f.branch(e.X, s)
			return yes, no
		}
	case *ast.BinaryExpr:
		return f.compare(e, s)
	case *ast.CallExpr:
		if name := f.calleeName(e); (name == "go:errors.Is" || name == "go:errors.As") && len(e.Args) == 2 {
			if f.outcome(e.Args[0], s) {
				return decided(s, f.info.Types[e.Args[1]].IsNil())
			}
			return assume(s, f.text(e))
		}
	}
	f.eval(e, s)
	return assume(s, f.text(e))
}

func (f *flow) compare(e *ast.BinaryExpr, s *state) (yes, no []*state) {
	switch e.Op {
	case token.LAND:
		first, no := f.branch(e.X, s)
		yes, also := f.branchAll(e.Y, merge(first))
		return yes, append(no, also...)
	case token.LOR:
		yes, first := f.branch(e.X, s)
		also, no := f.branchAll(e.Y, merge(first))
		return append(yes, also...), no
	case token.EQL, token.NEQ:
		yes, no = f.equal(e.X, e.Y, s)
	case token.LSS, token.GEQ:
		f.binary(e, s)
		yes, no = assume(s, join(f.text(e.X), "<", f.text(e.Y)))
	default:
		f.binary(e, s)
		yes, no = assume(s, join(f.text(e.Y), "<", f.text(e.X)))
	}
	if e.Op == token.NEQ || e.Op == token.GEQ || e.Op == token.LEQ {
		return no, yes
	}
	return yes, no
}

func (f *flow) equal(x, y ast.Expr, s *state) (yes, no []*state) {
	for _, sides := range [][2]ast.Expr{{x, y}, {y, x}} {
		if p, _ := f.placeOf(sides[0]); p != "" && !s.is(outcomeFact, p) {
			continue // comparing a handle or a slice does not read it
		}
		if f.outcome(sides[0], s) {
			return decided(s, f.info.Types[sides[1]].IsNil())
		}
	}
	return assume(s, equality(f.text(x), f.text(y)))
}

func decided(s *state, holds bool) (yes, no []*state) {
	switch {
	case s.lost:
		return nil, nil
	case holds:
		return []*state{s}, nil
	}
	return nil, []*state{s}
}

// assume splits s on the condition with the given text, unless it is known.
func assume(s *state, text string) (yes, no []*state) {
	if holds, known := s.facts[text]; known || s.lost {
		return decided(s, holds)
	}
	if left, _, ok := strings.Cut(text, "==#"); ok {
		for other, holds := range s.facts {
			if holds && strings.HasPrefix(other, left+"==#") {
				return decided(s, false) // it equals another constant
			}
		}
	}
	other := s.clone()
	if text != "" {
		s.facts[text], other.facts[text] = true, false
	}
	return []*state{s}, []*state{other}
}

// text spells an expression in places and constants, which begin with #, so
// that a second test of it is recognised. It is empty if that cannot be done.
func (f *flow) text(e ast.Expr) string {
	e = ast.Unparen(e)
	if tv := f.info.Types[e]; tv.Value != nil {
		return "#" + tv.Value.ExactString()
	} else if tv.IsNil() {
		return "#nil"
	}
	if p, _ := f.placeOf(e); p != "" {
		return string(p)
	}
	switch e := e.(type) {
	case *ast.BinaryExpr:
		return join(f.text(e.X), e.Op.String(), f.text(e.Y))
	case *ast.IndexExpr:
		return join(f.text(e.X), "[]", f.text(e.Index))
	case *ast.CallExpr:
		text := types.ExprString(e.Fun)
		if !f.info.Types[e.Fun].IsBuiltin() {
			text += callMark + f.text(e.Fun)
		}
		for _, arg := range e.Args {
			text = join(text, ",", f.text(arg))
		}
		return text
	}
	return ""
}

// equality puts a constant last, and other operands in a fixed order.
func equality(x, y string) string { return join(max(x, y), "==", min(x, y)) }

func join(x, op, y string) string {
	if x == "" || y == "" {
		return ""
	}
	return "(" + x + op + y + ")"
}
