package aio_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/poll"
	xnet "github.com/goxtc/goxtc/net"
)

func TestReaderAtIsSentAsAFile(t *testing.T) {
	each(t, func(r rig) {
		f, data := r.open("f"), noise(1, 5000)
		r.write(f, data, 0)
		ln, err := xnet.Listen(r.p, "tcp", "")
		ok(r.t, err)
		defer ln.Close()
		client, err := xnet.Dial(r.p, "tcp", ln.Addr().String())
		ok(r.t, err)
		defer client.Close()
		server, err := ln.Accept(r.p)
		ok(r.t, err)
		defer server.Close()

		for _, from := range []io.ReaderAt{f.ReaderAt(r.p), bytes.NewReader(data)} {
			is(r.t, server.SendFileFrame(r.p, nil, from, 1, 5000), io.ErrUnexpectedEOF)
			ok(r.t, server.SendFileFrame(r.p, []byte("head"), from, 1000, 4000))
			got, err := client.RecvFrame(r.p)
			ok(r.t, err)
			looptest.Equal(r.t, string(got.Bytes()), "head"+string(data[1000:]))
			got.Release()
		}
		var direct int64
		if r.backend != aio.Sim && poll.Supported {
			direct = 4000
		}
		stats := server.SendFileStats()
		looptest.Equal(r.t, [2]int64{stats.Direct, stats.Copied}, [2]int64{direct, 8000 - direct})
	})
}
