package main

import (
	"go/ast"
	"go/types"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

const module = "github.com/goxtc/goxtc/"

// An operand is a part of a call: a positive one is an argument, from 1.
type operand int

const (
	nothing  operand = 0
	receiver operand = -1
	event    operand = -2 // the fsm.Event that the calling function was given
)

// A rule says what a function of the library does to its operands.
type rule struct {
	takes    operand // consumed, if it is a Buf or a Msg
	releases bool    // and may have been consumed already
	mayFail  bool    // and stays the caller's if the last result says so
	send     bool    // the only result is an error or a pg.Report, which must not be ignored
	receives operand // the process whose mailbox is read
}

// rules has every function that consumes, sends or receives, by import path
// within the module. TestRulesCoverTheAPI fails if one that takes a Buf is missing.
var rules = map[string]rule{
	"xtc.Buf.Release": {takes: receiver, releases: true},
	"xtc.Buf.Move":    {takes: receiver},
	"xtc.Buf.Slice":   {takes: receiver},
	"xtc.Buf.Split":   {takes: receiver},
	"xtc.Buf.Append":  {takes: receiver},

	"proc.Proc.SendOwned":     {takes: 2, mayFail: true, send: true},
	"proc.PID.SendOwned":      {takes: 1, mayFail: true, send: true},
	"proc.SendWait":           {takes: 3, mayFail: true, send: true},
	"pg.Group.SendOwned":      {takes: 2, send: true},
	"svr.Method.Call":         {takes: 3, mayFail: true},
	"svr.Method.Go":           {takes: 3, mayFail: true},
	"svr.Method.Cast":         {takes: 3, mayFail: true, send: true},
	"svr.Reply.Send":          {takes: 1, mayFail: true, send: true},
	"net.Conn.SendFrameOwned": {takes: 2, mayFail: true, send: true},
	"net.Conn.WriteOwned":     {takes: 2, mayFail: true, send: true},
	"fsm.Machine.Postpone":    {takes: event},
	"cluster.Group.Send":      {takes: 2, send: true},

	"proc.Proc.Send":      {send: true},
	"proc.Proc.SendValue": {send: true},
	"proc.PID.Send":       {send: true},
	"proc.PID.SendValue":  {send: true},
	"pg.Group.Send":       {send: true},
	"pg.Group.SendValue":  {send: true},
	"net.Conn.SendFrame":  {send: true},
	"net.Conn.SendFramev": {send: true},
	"chan.Queue.Send":     {send: true},
	"chan.Queue.TrySend":  {send: true},
	"chan.Demand.Send":    {send: true},
	"chan.Demand.TrySend": {send: true},
	"chan.Oneshot.Send":   {send: true},
	"chan.Watch.Send":     {send: true},
	"chan.Broadcast.Send": {send: true},

	"net.Conn.SendFrameFDs":  {send: true},
	"net.Conn.SendFileFrame": {send: true},
	"net.PacketConn.SendTo":  {send: true},

	"aio.File.StartRead":     {takes: 2, mayFail: true, send: true},
	"aio.File.StartWrite":    {takes: 2, mayFail: true, send: true},
	"aio.File.StartReadv":    {send: true},
	"aio.File.StartWritev":   {send: true},
	"aio.File.StartSync":     {send: true},
	"aio.File.StartDatasync": {send: true},

	"proc.Proc.Recv":        {receives: receiver},
	"proc.Proc.RecvTimeout": {receives: receiver},
	"proc.Proc.RecvMatch":   {receives: receiver},
	"proc.RecvAs":           {receives: 1},
	"sim.Expect":            {receives: 2},
	"sim.ExpectMsg":         {receives: 2},
	"sim.ExpectSilence":     {receives: 2},
}

// nameOf gives "xtc.Buf" for a type of the library, and "go:sync.Mutex" for any other.
func nameOf(obj types.Object) string {
	if obj.Pkg() == nil {
		return obj.Name()
	}
	path, ours := strings.CutPrefix(obj.Pkg().Path(), module)
	if !ours {
		path = "go:" + path
	}
	return path + "." + obj.Name()
}

func typeName(t types.Type) string {
	if n, ok := types.Unalias(t).(*types.Named); ok {
		return nameOf(n.Obj())
	}
	return ""
}

func funcName(fn *types.Func) string {
	if fn == nil {
		return ""
	}
	if recv := fn.Signature().Recv(); recv != nil {
		t, _ := deref(recv.Type())
		return typeName(t) + "." + fn.Name()
	}
	return nameOf(fn)
}

func deref(t types.Type) (_ types.Type, pointer bool) {
	if p, ok := t.Underlying().(*types.Pointer); ok {
		return p.Elem(), true
	}
	return t, false
}

func (c *checker) callee(call *ast.CallExpr) *types.Func {
	fn, _ := typeutil.Callee(c.info, call).(*types.Func)
	return fn
}

func (c *checker) calleeName(call *ast.CallExpr) string { return funcName(c.callee(call)) }

func (c *checker) ruleOf(call *ast.CallExpr) rule { return rules[c.calleeName(call)] }

// operand returns the expression for o, or nil. For a receiver it is the whole
// selector, which knows the way through embedded fields.
func (c *checker) operand(call *ast.CallExpr, o operand) ast.Expr {
	i := int(o) - 1
	if sel, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		if s := c.info.Selections[sel]; s != nil && s.Kind() == types.MethodExpr {
			i = max(int(o), 0)
		} else if o == receiver {
			return sel
		}
	}
	if i < 0 || i >= len(call.Args) {
		return nil
	}
	return call.Args[i]
}

func hasPrefix(s string, prefixes ...string) bool {
	for _, p := range prefixes {
		if strings.HasPrefix(s, p) {
			return true
		}
	}
	return false
}

// prints reports whether a function only shows its arguments.
func prints(name string) bool {
	return hasPrefix(name, "go:fmt.Print", "go:fmt.Fprint", "go:log.", "go:log/slog.")
}

// givesUp reports whether what follows a call does not matter: a test has
// failed, or the call ends the goroutine behind an interface.
func givesUp(fn *types.Func) bool {
	if fn == nil {
		return false
	}
	switch fn.Name() {
	case "Fatal", "Fatalf", "Fatalln", "Panic", "Panicf", "Panicln", "FailNow":
		return true
	}
	return fn.Pkg() != nil && fn.Pkg().Path() == "testing" && (fn.Name() == "Fail" || hasPrefix(fn.Name(), "Error", "Skip"))
}
