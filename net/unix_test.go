package xnet

import (
	"errors"
	"os"
	"testing"

	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

func TestOnlyUnixSocketsHaveCredentialsAndDescriptors(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		cred, err := b.PeerCred()
		if poll.Supported && a.RemoteAddr().Network() == "unix" {
			if want := (Cred{PID: os.Getpid(), UID: os.Geteuid(), GID: os.Getegid()}); err != nil || cred != want {
				t.Fatalf("got %+v, %v, want %+v", cred, err, want)
			}
			check(t, b.Close())
			_, err = b.PeerCred()
			wantErr(t, err, xtc.ErrClosed)
			return
		}
		wantErr(t, err, errors.ErrUnsupported)
		wantErr(t, a.SendFrameFDs(t.Context(), nil, os.Stdin), errors.ErrUnsupported)
		_, _, err = b.RecvFrameFDs(t.Context())
		wantErr(t, err, errors.ErrUnsupported)
	}, WithMaxFDs(1))
	for _, n := range []int{-1, 254} {
		_, err := Listen(t.Context(), "tcp", "", WithMaxFDs(n))
		wantErr(t, err, xtc.ErrInvalid)
	}
}
