package main

import (
	"go/ast"
	"go/types"
)

// checkReceive reports a call that reads a mailbox from another goroutine than
// its process's. The call may be to a function of this package that receives.
func (c *checker) checkReceive(call *ast.CallExpr) {
	v := c.receiverOf(call)
	if v == nil {
		v = c.passedToReceive(call)
	}
	if v != nil && c.elsewhere(call, v) {
		c.report(call, "receive", "%s receives on a goroutine that is not the process's own", c.callee(call).Name())
	}
}

// receiverOf returns the variable that leads to the process that call receives for.
func (c *checker) receiverOf(call *ast.CallExpr) *types.Var {
	if r := c.ruleOf(call); r.receives != nothing {
		return c.root(c.operand(call, r.receives))
	}
	return nil
}

// passedToReceive returns the variable that call passes to a function of this
// package, if that function receives for it.
func (c *checker) passedToReceive(call *ast.CallExpr) (found *types.Var) {
	fn := c.callee(call)
	if fn == nil || c.decls[fn] == nil {
		return nil
	}
	for i, arg := range call.Args {
		if i >= fn.Signature().Params().Len() || !isProc(c.info.TypeOf(arg)) {
			continue
		}
		ast.Inspect(c.decls[fn].Body, func(n ast.Node) bool {
			if inner, ok := n.(*ast.CallExpr); ok && c.receiverOf(inner) == fn.Signature().Params().At(i) {
				found = c.root(arg)
			}
			_, closure := n.(*ast.FuncLit)
			return !closure
		})
	}
	return found
}

func isProc(t types.Type) bool {
	t, _ = deref(t)
	return typeName(t) == "proc.Proc"
}

// elsewhere reports whether call runs on a goroutine that was started after v got its process.
func (c *checker) elsewhere(call *ast.CallExpr, v *types.Var) bool {
	if _, ok := c.parent[call].(*ast.GoStmt); ok {
		return true
	}
	lit, ok := c.enclosing(call).(*ast.FuncLit)
	if !ok {
		return false
	}
	outer, ok := c.parent[lit].(*ast.CallExpr)
	if !ok {
		return false
	}
	if outer.Fun == lit {
		return (!declaredIn(v, lit) || declaredIn(v, lit.Type)) && c.elsewhere(outer, v)
	}
	if declaredIn(v, lit) {
		return false
	}
	name := c.calleeName(outer)
	switch name {
	case "go:sync.WaitGroup.Go", "go:golang.org/x/sync/errgroup.Group.Go", "go:time.AfterFunc", "go:context.AfterFunc":
		return true
	}
	// The body of another process, using its parent's parameter for its own.
	tv := c.info.Types[outer.Fun]
	body := name == "proc.Spawn" || tv.IsType() && (typeName(tv.Type) == "proc.Func" || typeName(tv.Type) == "proc.Handler")
	return body && v.Kind() == types.ParamVar && isProc(v.Type())
}
