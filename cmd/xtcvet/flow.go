package main

import (
	"go/ast"
	"maps"
	"strings"

	"golang.org/x/tools/go/cfg"
)

// Past maxExact states in a block, those that differ only in their aliases are
// merged. Past maxStates, new ones are dropped. Both can only lose reports.
const (
	maxExact  = 32
	maxStates = 128
)

// A flow follows one consuming call, on the assumption that it succeeds. Paths
// on which it has consumed different places are kept apart, each with the
// conditions that hold on it. So a branch that needs the call to have failed, or
// not to have been made, is never entered with a dead handle.
type flow struct {
	*checker
	site  *ast.CallExpr
	rule  rule
	taken place
}

// checkUses reports each use of what call consumes.
func (c *checker) checkUses(call *ast.CallExpr, r rule) {
	f := &flow{checker: c, site: call, rule: r}
	var g *cfg.CFG
	var params *ast.FieldList
	switch fn := c.enclosing(call).(type) {
	case *ast.FuncDecl:
		g, params = c.cfgs.FuncDecl(fn), fn.Type.Params
	case *ast.FuncLit:
		g, params = c.cfgs.FuncLit(fn), fn.Type.Params
	default:
		return
	}
	if r.takes == event {
		f.taken = c.eventBuf(params)
	} else if e := c.operand(call, r.takes); r.takes == receiver || e != nil && isHandle(c.info.TypeOf(e)) {
		f.taken = c.source(e)
	}
	if f.taken != "" {
		f.walk(g, newState())
	}
}

// eventBuf returns the Buf of the only parameter that is an fsm.Event.
func (c *checker) eventBuf(params *ast.FieldList) (found place) {
	for _, field := range params.List {
		for _, name := range field.Names {
			if p, t := c.placeOf(name); typeName(t) == "fsm.Event" {
				if found != "" {
					return ""
				}
				found = p.field("Msg").field("Buf")
			}
		}
	}
	return found
}

func (f *flow) walk(g *cfg.CFG, entry *state) {
	type visit struct {
		b *cfg.Block
		s *state
	}
	var queue []visit
	seen := make([]map[string]*state, len(g.Blocks))
	reach := func(b *cfg.Block, states []*state) {
		if seen[b.Index] == nil {
			seen[b.Index] = map[string]*state{}
		}
		known := seen[b.Index]
		for _, s := range states {
			s = s.clone()
			if f.enter(b, s); s.lost {
				continue
			}
			key := s.key(len(known) < maxExact)
			if old := known[key]; old == nil && len(known) < maxStates {
				known[key] = s
				queue = append(queue, visit{b, s})
			} else if old != nil && old.meet(s) {
				queue = append(queue, visit{b, old})
			}
		}
	}
	reach(g.Blocks[0], []*state{entry})
	for ; len(queue) > 0; queue = queue[1:] {
		b, states := queue[0].b, []*state{queue[0].s.clone()}
		nodes, test := b.Nodes, f.testOf(b)
		if test != nil {
			nodes = nodes[:len(nodes)-1]
		}
		for _, n := range nodes {
			var next []*state
			for _, s := range states {
				next = append(next, f.step(n, s)...)
			}
			states = merge(next)
		}
		if test != nil {
			yes, no := f.branchAll(test, states)
			reach(b.Succs[0], yes)
			reach(b.Succs[1], no)
			continue
		}
		for _, next := range b.Succs {
			reach(next, states)
		}
	}
}

// merge drops the lost states, and joins those that differ only in their facts.
func merge(states []*state) (out []*state) {
	byKey := map[string]*state{}
	for _, s := range states {
		if s.lost {
			continue
		}
		if key := s.key(true); byKey[key] != nil {
			byKey[key].meet(s)
		} else {
			byKey[key] = s
			out = append(out, s)
		}
	}
	return out
}

// testOf returns the condition or the case that chooses b's successor, or nil.
func (f *flow) testOf(b *cfg.Block) ast.Expr {
	if len(b.Succs) != 2 || len(b.Nodes) == 0 {
		return nil
	}
	e, _ := b.Nodes[len(b.Nodes)-1].(ast.Expr)
	switch f.parent[e].(type) {
	case *ast.IfStmt, *ast.ForStmt, *ast.CaseClause:
		return e
	}
	return nil
}

// enter applies what happens on the way into a block.
func (f *flow) enter(b *cfg.Block, s *state) {
	switch b.Kind {
	case cfg.KindForLoop, cfg.KindForBody, cfg.KindRangeLoop, cfg.KindLabel:
		// A call in a condition may answer differently in the next round.
		maps.DeleteFunc(s.facts, func(text string, _ bool) bool { return strings.Contains(text, callMark) })
	case cfg.KindRangeBody:
		loop := b.Stmt.(*ast.RangeStmt)
		f.advance(loop.Key, s)
		p, _ := f.placeOf(loop.Value)
		s.forget(p)
	}
}

// advance changes a loop's counter. What was consumed under a test such as
// i == n-1 is taken to have gone in the last round.
func (f *flow) advance(counter ast.Expr, s *state) {
	p, _ := f.placeOf(counter)
	for text, holds := range s.facts {
		if len(s.dead) > 0 && p.in(text) {
			equal := strings.Contains(text, "==")
			offset := strings.Contains(text, "-#1)") || strings.Contains(text, "+#1)")
			s.lost = s.lost || equal && holds && !strings.Contains(text, "==#") || offset && holds == equal
		}
	}
	s.forget(p)
}
