package xnet

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/goxtc/goxtc/xtc"
)

func TestWrapListenerWithoutDeadlines(t *testing.T) {
	ln, err := WrapListener(struct{ net.Listener }{listen(t, "tcp").ln})
	check(t, err)
	giveUp := func() {
		_, err := ln.Accept(soon(t))
		wantErr(t, err, context.DeadlineExceeded)
	}
	giveUp()
	a := dial(t, ln)
	b, err := ln.Accept(t.Context())
	check(t, err)
	check(t, b.Close())
	wantErr(t, recvErr(t.Context(), a), io.EOF)

	// A connection that nobody came back for is closed with the listener.
	giveUp()
	a = dial(t, ln)
	check(t, ln.Close())
	if recvErr(t.Context(), a) == nil {
		t.Error("received from nobody")
	}
	_, err = ln.Accept(t.Context())
	wantErr(t, err, xtc.ErrClosed)
}
