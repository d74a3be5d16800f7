package main

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"strings"
)

// A place names a variable or a field of one, as in "{7:m.Buf.". It is a prefix
// of the places inside it, and can be found in the text of a condition. It has
// the mark shared if a call could assign to it. The empty place is none.
type place string

const shared = "@"

func (p place) field(name string) place {
	if p == "" {
		return ""
	}
	return p + place(name) + "."
}

func (p place) in(text string) bool { return p != "" && strings.Contains(text, string(p)) }

// noteEscape records a variable whose address n takes, or that n assigns from a closure.
func (c *checker) noteEscape(n ast.Node) {
	assigned := func(e ast.Expr) {
		if v, fn := c.root(e), c.enclosing(n); v != nil && fn != nil && !declaredIn(v, fn) {
			c.escaped[v] = true
		}
	}
	switch n := n.(type) {
	case *ast.UnaryExpr:
		if n.Op == token.AND {
			c.escaped[c.root(n.X)] = true
		}
	case *ast.SelectorExpr:
		if s := c.info.Selections[n]; s != nil && s.Kind() == types.MethodVal {
			if recv := s.Obj().(*types.Func).Signature().Recv(); recv != nil {
				_, wants := deref(recv.Type())
				if _, has := deref(s.Recv()); wants && !has {
					c.escaped[c.root(n.X)] = true
				}
			}
		}
	case *ast.IncDecStmt:
		assigned(n.X)
	case *ast.AssignStmt:
		for _, e := range n.Lhs {
			assigned(e)
		}
	}
}

// root returns the variable at the start of a chain of selectors, or nil.
func (c *checker) root(e ast.Expr) *types.Var {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		v, _ := c.info.ObjectOf(e).(*types.Var)
		return v
	case *ast.SelectorExpr:
		return c.root(e.X)
	}
	return nil
}

func (c *checker) variable(obj types.Object) place {
	v, ok := obj.(*types.Var)
	if !ok || v.Name() == "_" {
		return ""
	}
	mark := ""
	if c.escaped[v] || v.Kind() == types.PackageVar {
		mark = shared
	}
	return place(fmt.Sprintf("{%s%d:%s.", mark, v.Pos(), v.Name()))
}

// placeOf returns the place that e names, and its type. For a method that is
// its receiver.
func (c *checker) placeOf(e ast.Expr) (place, types.Type) {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if obj := c.info.ObjectOf(e); obj != nil {
			return c.variable(obj), obj.Type()
		}
	case *ast.StarExpr:
		if p, t := c.placeOf(e.X); p != "" {
			return follow(p, t)
		}
	case *ast.SelectorExpr:
		s := c.info.Selections[e]
		if s == nil {
			return c.placeOf(e.Sel)
		}
		p, t := c.placeOf(e.X)
		if p == "" {
			break
		}
		path := s.Index()
		if s.Kind() != types.FieldVal {
			path = path[:len(path)-1]
		}
		for _, i := range path {
			p, t = follow(p, t)
			st, ok := t.Underlying().(*types.Struct)
			if !ok {
				return "", nil
			}
			p, t = p.field(st.Field(i).Name()), st.Field(i).Type()
		}
		if s.Kind() != types.FieldVal {
			return follow(p, t)
		}
		return p, t
	}
	return "", nil
}

func follow(p place, t types.Type) (place, types.Type) {
	t, pointer := deref(t)
	if pointer {
		p = p.field(shared)
	}
	return p, t
}

// holder returns the part of p that is a handle or could be a slice of one.
func holder(p place, t types.Type) place {
	if p == "" {
		return ""
	}
	if typeName(t) == "proc.Msg" {
		return p.field("Buf")
	}
	if _, slice := t.Underlying().(*types.Slice); slice || typeName(t) == "xtc.Buf" {
		return p
	}
	return ""
}

// source returns the place whose memory the value of e shares, if it is known.
func (c *checker) source(e ast.Expr) place {
	switch e := ast.Unparen(e).(type) {
	case *ast.SliceExpr:
		return c.source(e.X)
	case *ast.CompositeLit:
		if b, _ := c.literalBuf(e); b != nil {
			return c.source(b)
		}
	case *ast.CallExpr:
		switch c.calleeName(e) {
		case "xtc.Buf.Bytes":
			return c.source(c.operand(e, receiver))
		case "go:bytes.TrimSpace", "go:bytes.TrimPrefix", "go:bytes.TrimSuffix":
			return c.source(e.Args[0])
		}
		if tv := c.info.Types[e.Fun]; tv.IsType() && holder("conversion", tv.Type) != "" {
			return c.source(e.Args[0])
		}
	default:
		return holder(c.placeOf(e))
	}
	return ""
}

// literalBuf returns the Buf of a Msg literal, and whether e is a literal of a
// Buf or a Msg that holds no memory.
func (c *checker) literalBuf(e ast.Expr) (b ast.Expr, empty bool) {
	lit, ok := ast.Unparen(e).(*ast.CompositeLit)
	if !ok || !isHandle(c.info.TypeOf(lit)) {
		return nil, false
	}
	for _, elt := range lit.Elts {
		if kv, ok := elt.(*ast.KeyValueExpr); ok && types.ExprString(kv.Key) == "Buf" {
			return kv.Value, false
		}
	}
	return nil, true
}

func isHandle(t types.Type) bool {
	name := typeName(t)
	return name == "xtc.Buf" || name == "proc.Msg"
}
