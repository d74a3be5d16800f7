package xnet

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

// A relayRun is a Relay under way. Its counts may be read once done has spoken.
type relayRun struct {
	there, back Transfer
	done        <-chan error
}

func startRelay(ctx context.Context, a, b *Conn) *relayRun {
	r := new(relayRun)
	r.done = async(func() (err error) {
		r.there, r.back, err = Relay(ctx, a, b)
		return err
	})
	return r
}

// eachHalfCloser is eachKind with a wrapped stream that has CloseWrite.
func eachHalfCloser(t *testing.T, test func(t *testing.T, a, b *Conn)) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		for _, c := range []*Conn{a, b} {
			if o, ok := c.nc.(opaque); ok {
				c.nc = struct{ *net.TCPConn }{o.Conn.(*net.TCPConn)}
			}
		}
		test(t, a, b)
	})
}

func sendAndEnd(c *Conn, p []byte) <-chan error {
	return async(func() error {
		_, err := c.Write(p)
		return errors.Join(err, c.CloseWrite(context.Background()))
	})
}

func TestRelayHonoursHalfClose(t *testing.T) {
	request, answer := noise(1<<20+1), noise(2<<20+3)
	for _, far := range []string{"tcp", "unix"} {
		eachHalfCloser(t, func(t *testing.T, client, a *Conn) {
			b, server := pair(t, far)
			r := startRelay(t.Context(), a, b)
			for _, leg := range []struct {
				from, to *Conn
				p        []byte
			}{{client, server, request}, {server, client, answer}} {
				sent := sendAndEnd(leg.from, leg.p)
				check(t, expectBytes(leg.to, leg.p))
				wantErr(t, recvErr(t.Context(), leg.to), io.EOF)
				check(t, <-sent)
			}
			check(t, <-r.done)
			wantTransfer(t, r.there, a.io.NonBlocking(), len(request))
			wantTransfer(t, r.back, a.io.NonBlocking(), len(answer))
			wantErr(t, a.Close(), xtc.ErrClosed)
			wantErr(t, b.Close(), xtc.ErrClosed)
		})
	}
}

func TestRelayForwardsWhatWasReadAhead(t *testing.T) {
	for _, size := range []int{100, 3 * largeFrame} { // the second loses its prefix to the decoder
		eachHalfCloser(t, func(t *testing.T, client, a *Conn) {
			b, server := pair(t, "tcp")
			rest := wire(noise(size), []byte("last"))
			put(t, client, append(wire([]byte("route"), []byte("undelivered")), rest[:50]...))
			wantFrame(t, a, []byte("route"))
			frame, err := a.RecvFrame(t.Context())
			check(t, err)
			wantErr(t, recvErr(soon(t), a), context.DeadlineExceeded)
			a.keepUndelivered(frame)
			check(t, b.SendFrameOwned(t.Context(), xtc.Clone([]byte("queued"))))

			r := startRelay(t.Context(), a, b)
			check(t, <-sendAndEnd(client, rest[50:]))
			check(t, expectBytes(server, append(wire([]byte("queued"), []byte("undelivered")), rest...)))
			check(t, server.Close())
			check(t, <-r.done)
		})
	}
}

func TestRelayEndsWithItsContext(t *testing.T) {
	eachHalfCloser(t, func(t *testing.T, client, a *Conn) {
		b, server := pair(t, "tcp")
		sent := sendAndEnd(client, make([]byte, 2*overflow)) // one flow waits to write, the other to read
		wantErr(t, <-startRelay(soon(t), a, b).done, context.DeadlineExceeded)
		_, _ = io.Copy(io.Discard, server) // returns only if b was closed
		if <-sent == nil {
			t.Error("the client was not told")
		}
	})
}

func TestRelayEndsIfItCannotHalfClose(t *testing.T) {
	client, a := pair(t, "tcp")
	near, far := net.Pipe()
	defer far.Close()
	r := startRelay(t.Context(), a, Wrap(near, WithCloseTimeout(time.Millisecond)))
	check(t, client.CloseWrite(t.Context()))
	wantErr(t, <-r.done, errors.ErrUnsupported)
}

func TestRelayObeysLimits(t *testing.T) {
	eachKind(t, func(t *testing.T, _, a *Conn) {
		b, _ := pair(t, "tcp")
		wantLimit(t, <-startRelay(t.Context(), a, b).done, idleLimit)
	}, WithIdleTimeout(shortLimit))
}

func TestRelayRefusesBadInput(t *testing.T) {
	a, b := pair(t, "tcp")
	start(t, pumped(echo)(b), newLoop(t))
	for _, other := range []*Conn{nil, a, b} {
		wantErr(t, <-startRelay(t.Context(), a, other).done, xtc.ErrInvalid)
	}
	wantEcho(t, a)
}
