package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xtc"
)

// A path is one way of sending or receiving. All put the same frames on the stream.
type path struct {
	name    string
	opts    []xnet.Option
	tls     bool
	tlsOpts []xtls.Option

	// send sends one frame. It is nil if the frames come from the sink.
	send func(ctx context.Context, c *xnet.Conn, m *message) error
	// receives says that the frames go the other way, to RecvFrame.
	receives bool
	// reusable waits until what was sent may be overwritten. Nil means at once.
	reusable func(ctx context.Context, c *xnet.Conn) error
	// untilReceived says that only the peer's answer proves that.
	untilReceived bool
	// active says why the fast path was off, or nil. It is nil if there is none.
	active func(c *xnet.Conn) error
}

func paths() []path {
	return []path{
		{name: "write", send: write},
		{name: "writev", send: writev},
		{name: "owned", send: sendOwned, reusable: released},
		{
			name: "zerocopy", opts: []xnet.Option{xnet.WithZeroCopy(1)}, send: sendOwned, reusable: released,
			active: allLent,
		},
		{
			name: "send-zc", opts: []xnet.Option{xnet.WithIOUring(), xnet.WithZeroCopy(1)}, send: sendOwned, reusable: released,
			active: func(c *xnet.Conn) error { return cmp.Or(c.IOUring(), allLent(c)) },
		},
		{name: "sendfile", send: sendFile, untilReceived: true, active: fileIsDirect},
		{name: "splice"},
		{name: "tls-file", tls: true, send: sendFile},
		{
			name: "ktls-file", tls: true, tlsOpts: []xtls.Option{xtls.WithKernel()}, send: sendFile,
			active: func(c *xnet.Conn) error {
				if err := xtls.Kernel(c).Send; err != nil {
					return err
				}
				return fileIsDirect(c)
			},
		},
		{name: "recv", receives: true},
		{name: "multishot", receives: true, opts: []xnet.Option{xnet.WithIOUring()}, active: (*xnet.Conn).IOUring},
	}
}

func write(_ context.Context, c *xnet.Conn, m *message) error {
	_, err := c.Write(m.frame)
	return err
}

func writev(ctx context.Context, c *xnet.Conn, m *message) error {
	p := m.payload()
	return c.SendFramev(ctx, p[:len(p)/2], p[len(p)/2:])
}

// sendOwned gives away the same slice each time, which is safe as nobody writes
// to it. So, as on the other paths, no time goes into filling a buffer.
func sendOwned(ctx context.Context, c *xnet.Conn, m *message) error {
	return c.SendFrameOwned(ctx, xtc.Adopt(m.payload()))
}

func sendFile(ctx context.Context, c *xnet.Conn, m *message) error {
	return c.SendFileFrame(ctx, nil, m.file, 0, int64(len(m.payload())))
}

func allLent(c *xnet.Conn) error {
	s := c.ZeroCopy()
	if s.Fallback == nil && s.Refused > 0 {
		return errors.New("some sends were copied after ENOBUFS: raise ulimit -l")
	}
	return s.Fallback
}

func fileIsDirect(c *xnet.Conn) error { return c.SendFileStats().Fallback }

// released spins at first, since a sleep is longer than most of these waits.
func released(ctx context.Context, c *xnet.Conn) error {
	err := c.Flush(ctx)
	for start := time.Now(); err == nil && c.ZeroCopy().Held > 0; err = ctx.Err() {
		if time.Since(start) < 5*time.Millisecond {
			runtime.Gosched()
		} else {
			time.Sleep(50 * time.Microsecond)
		}
	}
	return err
}
