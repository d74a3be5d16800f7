package aio

import (
	"testing"

	"github.com/goxtc/goxtc/internal/uring"
)

// Either code moves the same bytes, so only this shows that registration is used.
func TestOnlyRegisteredMemoryGoesAsFixed(t *testing.T) {
	mem := make([]byte, 30)
	g := &ring{fixed: mem[10:20]}
	for _, c := range []struct {
		op   Op
		v    [][]byte
		want uring.Code
	}{
		{Read, [][]byte{mem[10:20]}, uring.ReadFixed},
		{Write, [][]byte{mem[19:20]}, uring.WriteFixed},
		{Read, [][]byte{mem[9:10]}, uring.Read},
		{Write, [][]byte{mem[20:]}, uring.Write},
		{Write, [][]byte{mem[10:12], mem[12:14]}, uring.Writev},
	} {
		var op uring.Op
		if g.describe(&op, &request{Completion: Completion{Op: c.op}, rest: c.v}); op.Code != c.want {
			t.Errorf("got code %d, want %d", op.Code, c.want)
		}
	}
}
