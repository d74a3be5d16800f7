package node

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/poll"
	xnet "github.com/goxtc/goxtc/net"
)

func TestBusyPollsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Bool
		looksIn := func(frames int, look func() bool) (looks int) {
			v := busyPoll{taken: &taken, hasInput: func() bool { looks++; return look() }}
			for range frames {
				v.poll()
			}
			return looks
		}
		quick := func() bool { return true }
		lt.Equal(t, looksIn(10*(pollRun+1), quick), 10*pollRun)
		// Eight polls take 255 frames, and then there is one in 256.
		lt.Equal(t, looksIn(255+4*256, func() bool { return false }), 12*pollTries)
		lt.Equal(t, looksIn(1, func() bool { time.Sleep(2 * pollTime); return false }), 1)
		taken.Store(true)
		lt.Equal(t, looksIn(10, quick), 0)
	})
}

func TestInputProbe(t *testing.T) {
	if !poll.Supported {
		t.Skip("only Linux has one")
	}
	ctx := context.Background()
	ln, err := xnet.Listen(ctx, "tcp", "127.0.0.1:0")
	lt.OK(t, err)
	defer ln.Close()
	a, err := xnet.Dial(ctx, "tcp", ln.Addr().String())
	lt.OK(t, err)
	defer a.Close()
	b, err := ln.Accept(ctx)
	lt.OK(t, err)

	hasInput := inputProbe(b)
	lt.Equal(t, hasInput(), false)
	_, err = a.Write([]byte("ab"))
	lt.OK(t, err)
	for _, more := range []bool{true, false} {
		_, err = b.Read(make([]byte, 1))
		lt.OK(t, err)
		lt.Equal(t, hasInput(), more)
	}
	lt.OK(t, b.Close())
	lt.Equal(t, hasInput(), true)

	inMemory, _ := net.Pipe()
	lt.Equal(t, inputProbe(xnet.Wrap(inMemory)) == nil, true)
}
