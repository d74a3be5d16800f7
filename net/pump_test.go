package xnet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func pumpTo(tb testing.TB, c *Conn, in inbox, window int) (stop func()) {
	tb.Helper()
	stop, err := c.Pump(in.pid, window)
	check(tb, err)
	return stop
}

func numbered(i int) []byte { return []byte(strconv.Itoa(i)) }

func putNumbered(tb testing.TB, c *Conn, n int) {
	var stream []byte
	for i := range n {
		stream = append(stream, wire(numbered(i))...)
	}
	put(tb, c, stream)
}

func awaitWaiting(tb testing.TB, c *Conn, n int32) {
	eventually(tb, "frames to be delivered", c.is(func() bool { return c.pump.waiting.Load() >= n }))
}

func TestPumpDeliversFramesThenOneClosed(t *testing.T) {
	payloads := [][]byte{nil, noise(1), noise(300), noise(3 << 20), noise(9000), noise(2)}
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in := newInbox(t)
		check(t, b.SetReadDeadline(time.Now())) // does not apply
		pumpTo(t, b, in, 2)
		sent := async(func() error { defer a.Close(); _, err := a.Write(wire(payloads...)); return err })
		for _, p := range payloads {
			in.wantFrame(t, b, p)
		}
		in.wantClosed(t, b, io.EOF)
		check(t, <-sent)
		check(t, b.Close())
		in.wantEmpty(t)
	})
}

func TestPumpSaysWhyItEnded(t *testing.T) {
	for want, end := range map[error]func(t *testing.T, a, b *Conn){
		io.ErrUnexpectedEOF: func(t *testing.T, a, _ *Conn) { put(t, a, []byte{0, 0}); a.Close() },
		xtc.ErrTooLarge:     func(t *testing.T, a, _ *Conn) { put(t, a, []byte{0xff, 0, 0, 0}) },
		xtc.ErrClosed:       func(_ *testing.T, _, b *Conn) { b.Close() },
	} {
		eachKind(t, func(t *testing.T, a, b *Conn) {
			in := newInbox(t)
			pumpTo(t, b, in, 1)
			end(t, a, b)
			in.wantClosed(t, b, want)
			wantErr(t, recvErr(t.Context(), b), want)
		})
	}
}

func TestPumpWindowIsApartFromTheMailboxCap(t *testing.T) {
	const window, frames = 5, 40
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in := newInbox(t, proc.WithMailboxCap(1))
		pumpTo(t, b, in, window)
		putNumbered(t, a, frames)
		awaitWaiting(t, b, window)
		check(t, in.pid.SendValue("mark")) // there is room, and it shows how far the pump got
		for i := range frames {
			if i == window {
				if m := in.next(); m.Value != "mark" {
					t.Fatalf("more than %d frames were delivered", window)
				}
			}
			in.wantFrame(t, b, numbered(i))
		}
	})
}

func TestFullWindowSlowsThePeer(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		pumpTo(t, b, newInbox(t), 1)
		check(t, a.SendFrame(t.Context(), nil))
		awaitWaiting(t, b, 1)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		wantErr(t, a.SendFrame(ctx, make([]byte, overflow)), context.DeadlineExceeded)
	})
}

func TestConnectionChangesHandsWithoutLoss(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		first, second := newInbox(t), newInbox(t)
		putNumbered(t, a, 6)
		wantFrame(t, b, numbered(0)) // reads ahead

		stop := pumpTo(t, b, first, 2)
		wantErr(t, recvErr(t.Context(), b), xtc.ErrInvalid)
		_, err := b.Pump(second.pid, 1)
		wantErr(t, err, xtc.ErrInvalid)
		awaitWaiting(t, b, 2)
		stop()
		first.wantFrame(t, b, numbered(1))
		first.wantFrame(t, b, numbered(2))
		wantFrame(t, b, numbered(3))

		pumpTo(t, b, second, 9)
		stop() // is the first pump's
		second.wantFrame(t, b, numbered(4))
		second.wantFrame(t, b, numbered(5))
		first.wantEmpty(t)

		second.pid.Kill()
		check(t, second.pid.Wait(t.Context()))
		putNumbered(t, a, 1)
		wantFrame(t, b, numbered(0))
	})
}

func TestStopRacesWithArrival(t *testing.T) {
	const frames = 300
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in := newInbox(t)
		sent := async(func() (err error) {
			for i := 0; i < frames && err == nil; i++ {
				err = a.SendFrame(t.Context(), numbered(i))
			}
			return err
		})
		for i := 0; i < frames; {
			stop := pumpTo(t, b, in, 3)
			in.wantFrame(t, b, numbered(i))
			stop()
			check(t, in.pid.SendValue("mark"))
			for i++; ; i++ {
				m := in.next()
				if m.Value == "mark" {
					break
				}
				if string(m.Bytes()) != string(numbered(i)) {
					t.Fatalf("got frame %s, want %d", m.Bytes(), i)
				}
			}
		}
		check(t, <-sent)
	})
}

func TestFrameRefusedByADrainingProcessIsKept(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		busy := make(chan struct{})
		pid := start(t, proc.Handler(func(*proc.Proc, proc.Msg) error { <-busy; return nil }), newLoop(t))
		defer close(busy)
		_, err := b.Pump(pid, 1)
		check(t, err)
		check(t, pid.SendValue(1))
		pid.Stop(nil)
		putNumbered(t, a, 2)
		eventually(t, "the pump to end", b.is(func() bool { return b.pump == nil }))
		in := newInbox(t)
		pumpTo(t, b, in, 1)
		in.wantFrame(t, b, numbered(0))
		in.wantFrame(t, b, numbered(1))
	})
}

func TestPumpRefusals(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		in, dead := newInbox(t), newInbox(t)
		dead.pid.Kill()
		check(t, dead.pid.Wait(t.Context()))
		for _, pid := range []proc.PID{{}, dead.pid} {
			_, err := b.Pump(pid, 1)
			wantErr(t, err, xtc.ErrNoProc)
		}
		_, err := b.Pump(in.pid, 0)
		wantErr(t, err, xtc.ErrInvalid)
		putNumbered(t, a, 1)
		wantFrame(t, b, numbered(0))
		check(t, b.Close())
		_, err = b.Pump(in.pid, 1)
		wantErr(t, err, xtc.ErrClosed)
	})
}

func TestPumpMovesTheBufThatWasRead(t *testing.T) {
	s := &script{data: wire(noise(1000))}
	in := newInbox(t)
	pumpTo(t, Wrap(s), in, 1)
	if got := s.inPlace(in.next().Bytes()); got != 1000 {
		t.Errorf("%d of 1000 bytes are where they were read", got)
	}
}

func TestPumpOverTLS(t *testing.T) {
	certs := httptest.NewTLSServer(nil) // for its certificate
	certs.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certs.Certificate())
	x, y := pair(t, "tcp")
	a := Wrap(tls.Client(x.nc, &tls.Config{RootCAs: roots, ServerName: "127.0.0.1"}))
	b := Wrap(tls.Server(y.nc, &tls.Config{Certificates: certs.TLS.Certificates}))
	pid := start(t, pumped(echo)(b), newLoop(t))
	wantEcho(t, a)
	wantErr(t, recvErr(soon(t), a), context.DeadlineExceeded)
	check(t, a.SendFrameOwned(t.Context(), xtc.Clone(noise(100_000))))
	wantFrame(t, a, noise(100_000))
	check(t, a.Close())
	check(t, pid.Wait(t.Context()))
}
