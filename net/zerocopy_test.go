package xnet

import (
	"errors"
	"testing"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

func TestZeroCopyFallsBack(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		payload := noise(defaultZeroCopyThreshold)
		for range 2 {
			check(t, a.SendFrameOwned(t.Context(), xtc.Clone(payload)))
			wantFrame(t, b, payload)
			eventually(t, "zero copy to be off", func() bool {
				s := a.ZeroCopy()
				if s.Sent == 0 && s.Refused > 0 { // the user's other programs have it
					testenv.Missing(t, "more locked memory")
				}
				return s.Fallback != nil
			})
		}
		s := a.ZeroCopy()
		wantErr(t, s.Fallback, errors.ErrUnsupported)
		if s.Sent > uint64(len(payload)) {
			t.Fatalf("still lending: %+v", s)
		}
	}, WithZeroCopy(0))
}

func TestZeroCopyIsOptIn(t *testing.T) {
	a, _ := pair(t, "tcp")
	wantErr(t, a.ZeroCopy().Fallback, errNoZeroCopy)
	_, err := Listen(t.Context(), "tcp", "", WithZeroCopy(-1))
	wantErr(t, err, xtc.ErrInvalid)
}
