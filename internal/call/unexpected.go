package call

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
)

// Unexpected logs and releases a message that the server p has no use for. The log
// gets none of its contents.
func Unexpected(p *core.Proc, from fmt.Stringer, b buf.Buf, v any) {
	p.Log().Warn("unexpected message", "from", from.String(), "type", fmt.Sprintf("%T", v), "bytes", len(b.Bytes()))
	b.Release()
}
