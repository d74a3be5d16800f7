package call

import (
	"context"
	"reflect"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
)

// An Addr is a proc.Addr other than a PID, whose type is declared above this package. The
// library's own are each an Address too.
type Addr any

// An Address is an Addr that this package can use without a wait, and tell from others.
type Address interface {
	// Find is Resolve.
	Find(ctx context.Context) (*core.Proc, error)
	// Current is Find that never waits, and returns nil if it would have to.
	Current() *core.Proc
	// Loop returns the loop that keeps its backlog, or nil if it names none.
	Loop() *core.Loop
	Key() Key
}

// A Remembering Address keeps what it has found. A request is checked against it again where
// it arrives, but a plain message is not.
type Remembering interface{ ForgetIfOld() }

// A Key is equal for the addresses of one loop that mean the same.
type Key struct {
	Scope any // nil for the loop's names
	Name  string
}

// A Target is where to send: a process, or else an Addr. The zero Target is no process.
type Target struct {
	Proc *core.Proc
	Addr Addr
}

func find(ctx context.Context, a Addr) (*core.Proc, error) {
	if a, ok := a.(Address); ok {
		return a.Find(ctx)
	}
	p, err := core.Public.Resolve(ctx, a)
	return p, exits.Foreign(err)
}

// Current is Address's, or nil for any other Addr.
func Current(a Addr) *core.Proc {
	if a, ok := a.(Address); ok {
		return a.Current()
	}
	return nil
}

// LoopOf is Address.Loop, or nil for any other Addr.
func LoopOf(a Addr) *core.Loop {
	if a, ok := a.(Address); ok {
		return a.Loop()
	}
	return nil
}

// keyOf makes all of a user's addresses of one type the same, if they cannot be compared.
func keyOf(a Addr) Key {
	if a, ok := a.(Address); ok {
		return a.Key()
	}
	if v := reflect.ValueOf(a); !v.Comparable() {
		return Key{Scope: v.Type()}
	}
	return Key{Scope: a}
}
