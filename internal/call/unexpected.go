package call

import (
	"fmt"
	"runtime/debug"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
)

// Unexpected reports and releases a message that the server p has no use for. The log
// gets none of its contents.
func Unexpected(p *core.Proc, from fmt.Stringer, b buf.Buf, v any) {
	lost := p.Loop().Lost()
	lost.Write(p.Log, "unexpected message", loss.Counts{{Method: loss.Message, N: 1}},
		"from", from.String(), "type", fmt.Sprintf("%T", v), "bytes", len(b.Bytes()))
	b.Release()
}

// Inspect runs f for c, a call of [InspectLabel]. A panic in f fails the call alone.
func Inspect(c *Call, f func()) {
	defer func() {
		if v := recover(); v != nil {
			c.Fail(core.Public.Panic(v, debug.Stack()))
		}
	}()
	if c.Start() {
		f()
		c.Fail(nil)
	}
}
