package xtls

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/proc"
)

func TestStream(t *testing.T)       { testStream(t) }
func TestKernelStream(t *testing.T) { testStream(t, WithKernel()) }

// testStream checks what must hold whoever handles the records.
func testStream(t *testing.T, opts ...Option) {
	ca := testcert.New(t)
	for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
		client, server := ca.Client(), ca.Server()
		client.MaxVersion = version
		server.DynamicRecordSizingDisabled = true
		for name, f := range streamCases {
			t.Run(tls.VersionName(version)+"/"+name, func(t *testing.T) {
				f(t, asServer.link(t, client, server, opts...))
			})
		}
	}
}

var streamCases = map[string]func(t *testing.T, l link){
	"a frame's pieces share a record": func(t *testing.T, l link) {
		l.talk(t)
		before := l.spy.seen.count
		ok(t, l.SendFramev(t.Context(), slices.Collect(slices.Chunk(noise(200), 2))...))
		expect(t, l.peer, append([]byte{0, 0, 0, 200}, noise(200)...))
		looptest.Equal(t, l.spy.seen.count-before, 1)
	},
	"half-close": func(t *testing.T, l link) {
		ok(t, l.CloseWrite(t.Context()))
		looptest.Equal(t, readErr(l.peer), io.EOF) // the socket is still open, so this is close_notify
		pass(t, l.peer, l, noise(10))
		ok(t, l.peer.CloseWrite())
		looptest.Equal(t, readErr(l), io.EOF)
		ok(t, l.Close())
	},
	"close behind a full socket": func(t *testing.T, l link) {
		ok(t, l.NetConn().(*conn).Conn.(*net.TCPConn).SetWriteBuffer(4096))
		data := noise(300_000)
		done := async(func() error {
			_, err := l.Write(data)
			return errors.Join(err, l.Close())
		})
		expect(t, l.peer, data)
		looptest.Equal(t, readErr(l.peer), io.EOF)
		looptest.Equal(t, l.spy.ended.Load(), false)
		ok(t, <-done)
	},
	"no close_notify": func(t *testing.T, l link) {
		pass(t, l.peer, l, noise(10))
		ok(t, l.spy.Conn.(*net.TCPConn).CloseWrite())
		_, err := l.RecvFrame(t.Context())
		is(t, err, io.ErrUnexpectedEOF)
		looptest.Equal(t, errors.Is(err, io.EOF), false)
	},
	"cut inside a record": func(t *testing.T, l link) {
		l.inject(t, l.hold(t, "whole"))
		l.inject(t, l.hold(t, "never finished")[:12])
		ok(t, l.spy.Conn.(*net.TCPConn).CloseWrite())
		got, err := io.ReadAll(l)
		looptest.Equal(t, string(got), "whole")
		is(t, err, io.ErrUnexpectedEOF)
	},
	"a damaged record": func(t *testing.T, l link) {
		record := l.hold(t, "damaged")
		record[len(record)-1]++
		l.inject(t, record)
		says(t, readErr(l), "bad record MAC")
		says(t, readErr(l.peer), "remote error: tls: bad record MAC")
	},
	"the peer's alert": func(t *testing.T, l link) {
		l.talk(t)
		l.spy.Conn = garbled{l.spy.Conn}
		ok(t, l.SendFrame(t.Context(), noise(10)))
		says(t, readErr(l.peer), "bad record MAC")
		says(t, readErr(l), "remote error: tls: bad record MAC")
	},
	"a wait that ends inside a record": func(t *testing.T, l link) {
		record := l.hold(t, "\x00\x00\x00\x02hi")
		l.inject(t, record[:9])
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		_, err := l.RecvFrame(ctx)
		is(t, err, context.DeadlineExceeded)
		l.inject(t, record[9:])
		b, err := l.RecvFrame(t.Context())
		ok(t, err)
		defer b.Release()
		looptest.Equal(t, string(b.Bytes()), "hi")
	},
	"a peer that vanishes": func(t *testing.T, l link) {
		ok(t, l.spy.Conn.(*net.TCPConn).SetLinger(0))
		ok(t, l.spy.Close())
		if err := readErr(l); err == nil || errors.Is(err, io.EOF) {
			t.Fatalf("read gave %v", err)
		}
		f := tempFile(t, noise(1000))
		for range 2 { // the second is what would raise SIGPIPE
			if _, err := l.SendFile(t.Context(), f, 0, 1000); err == nil {
				t.Fatal("sent a file to nobody")
			}
		}
		ok(t, l.Close())
	},
	"a stalled write": func(t *testing.T, l link) {
		ok(t, l.NetConn().(*conn).Conn.(*net.TCPConn).SetWriteBuffer(4096))
		ok(t, l.SetWriteDeadline(time.Now().Add(20*time.Millisecond)))
		var err error
		for chunk := noise(1 << 16); err == nil; {
			_, err = l.Write(chunk)
		}
		is(t, err, os.ErrDeadlineExceeded)
		ok(t, l.Close())
		_, _ = io.Copy(io.Discard, l.peer)
		looptest.Equal(t, l.spy.ended.Load(), true) // no close_notify came first
	},
	"a file": func(t *testing.T, l link) {
		data := noise(100_000)
		f := tempFile(t, data)
		done := async(func() error { _, err := l.SendFile(t.Context(), f, 7, 99_000); return err })
		expect(t, l.peer, data[7:99_007])
		ok(t, <-done)
		s := l.SendFileStats()
		if Kernel(l.Conn).Send == nil {
			looptest.Equal(t, [2]int64{s.Direct, s.Copied}, [2]int64{99_000, 0})
		} else {
			looptest.Equal(t, [2]int64{s.Direct, s.Copied}, [2]int64{0, 99_000})
		}
	},
	"a file that shrinks": func(t *testing.T, l link) {
		data := noise(1 << 20)
		f := tempFile(t, data)
		ok(t, f.Truncate(15<<20))
		done := async(func() error { return l.SendFileFrame(t.Context(), nil, f, 0, 15<<20) })
		expect(t, l.peer, append([]byte{0, 15 << 4, 0, 0}, data[:10]...))
		ok(t, f.Truncate(1<<20-100))
		n, _ := io.Copy(io.Discard, l.peer)
		is(t, <-done, io.ErrUnexpectedEOF)
		looptest.Equal(t, n < 15<<20-10, true)
	},
	"a pump": func(t *testing.T, l link) {
		looptest.Run(t, func(p *proc.Proc) {
			_, err := l.Pump(p.Self(), 4)
			ok(t, err)
			_, err = l.peer.Write([]byte("\x00\x00\x00\x02hi"))
			ok(t, err)
			m, err := p.Recv()
			ok(t, err)
			ok(t, l.SendFrameOwned(p, m.Buf))
			ok(t, l.Flush(p))
			expect(t, l.peer, []byte("\x00\x00\x00\x02hi"))
		})
	},
}

// garbled damages the last byte of each read.
type garbled struct{ net.Conn }

func (g garbled) Read(p []byte) (int, error) {
	n, err := g.Conn.Read(p)
	if n > 0 {
		p[n-1]++
	}
	return n, err
}
