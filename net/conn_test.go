package xnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestGoldenWire(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		ctx := t.Context()
		check(t, a.SendFrameOwned(ctx, xtc.Clone([]byte("one"))))
		check(t, a.SendFramev(ctx, []byte("t"), nil, []byte("wo")))
		check(t, a.SendFrameOwned(ctx, xtc.Buf{}))
		check(t, a.SendFramev(ctx))
		put(t, a, []byte("raw"))
		check(t, a.SendFrameOwned(ctx, xtc.Clone([]byte("!"))))
		check(t, a.Close())
		wantFrame(t, b, []byte("one"))
		const want = "\x00\x00\x00\x03two" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "raw" + "\x00\x00\x00\x01!"
		if got, err := io.ReadAll(b); err != nil || string(got) != want {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestManyPiecesAndShortWrites(t *testing.T) {
	want := noise(6 << 20)
	var pieces [][]byte
	for p := range slices.Chunk(want, 1999) { // three times IOV_MAX
		pieces = append(pieces, p)
	}
	eachKind(t, func(t *testing.T, a, b *Conn) {
		sent := async(func() error { return errors.Join(a.SendFramev(t.Context(), pieces...), a.Close()) })
		defer func() { check(t, <-sent) }()
		wantFrame(t, b, want)
		if !bytes.Equal(bytes.Join(pieces, nil), want) {
			t.Error("the caller's pieces were changed")
		}
	})
}

func TestConcurrentSendersKeepFramesWholeAndInOrder(t *testing.T) {
	const senders, each = 6, 70
	payload := func(sender, i int) []byte {
		return bytes.Repeat([]byte{byte(sender), byte(i)}, 1+i*i*i%40_000)
	}
	eachKind(t, func(t *testing.T, a, b *Conn) {
		loop := newLoop(t)
		for s := range senders {
			start(t, proc.Func(func(p *proc.Proc) (err error) {
				ctx := []context.Context{p, t.Context()}[s%2]
				for i := 0; i < each && err == nil; i++ {
					if data := payload(s, i); (i+s)%5 == 0 {
						err = a.SendFramev(ctx, data[:1], data[1:])
					} else {
						err = a.SendFrameOwned(ctx, xtc.Adopt(data))
					}
				}
				if err != nil {
					t.Error(err)
				}
				return nil
			}), loop)
		}
		var next [senders]int
		for range senders * each {
			f, err := b.RecvFrame(t.Context())
			check(t, err)
			s := int(f.Bytes()[0])
			if !bytes.Equal(f.Bytes(), payload(s, next[s])) {
				t.Fatalf("frame %d of sender %d is damaged or out of order", next[s], s)
			}
			next[s]++
			f.Release()
		}
	})
}

func TestConcurrentReceiversGetEachFrameOnce(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		var seen [200]int
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for f, err := b.RecvFrame(t.Context()); err == nil; f, err = b.RecvFrame(t.Context()) {
					seen[f.Bytes()[0]]++
				}
			})
		}
		for i := range seen {
			check(t, a.SendFrame(t.Context(), []byte{byte(i)}))
		}
		check(t, a.Close())
		wg.Wait()
		if slices.Min(seen[:]) != 1 || slices.Max(seen[:]) != 1 {
			t.Errorf("frames were received %v times", seen)
		}
	})
}

func TestFrameLimit(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		big := xtc.Clone(noise(11))
		wantErr(t, a.SendFramev(t.Context(), noise(5), noise(6)), xtc.ErrTooLarge)
		wantErr(t, a.SendFrameOwned(t.Context(), big), xtc.ErrTooLarge)
		check(t, a.SendFrameOwned(t.Context(), big.Slice(0, 10))) // still the caller's
		put(t, a, wire(noise(11)))
		wantFrame(t, b, noise(11)[:10])
		wantErr(t, recvErr(t.Context(), b), xtc.ErrTooLarge)
	}, WithMaxFrame(10))
}

func TestBadArguments(t *testing.T) {
	ctx := t.Context()
	_, err := Listen(ctx, "udp", "127.0.0.1:0")
	wantErr(t, err, xtc.ErrInvalid)
	_, err = Dial(ctx, "tcp", listen(t, "tcp").Addr().String(), WithMaxFrame(0))
	wantErr(t, err, xtc.ErrInvalid)
	c := Wrap(new(script), WithMaxFrame(-1))
	wantErr(t, recvErr(ctx, c), xtc.ErrInvalid)
	wantErr(t, c.SendFrame(ctx, nil), xtc.ErrInvalid)
	wantErr(t, c.CloseWrite(ctx), errors.ErrUnsupported)
	_, err = Server{}.Start(ctx, newLoop(t))
	wantErr(t, err, xtc.ErrInvalid)
	if ip := listen(t, "tcp").Addr().(*net.TCPAddr).IP; !ip.IsLoopback() {
		t.Errorf("an empty address listens on %v", ip)
	}
}

func TestTimeoutInsideAFrameLosesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		for _, p := range [][]byte{noise(50), noise(20_000)} {
			stream := wire(p)
			put(t, a, stream[:2])
			wantErr(t, recvErr(soon(t), b), context.DeadlineExceeded)
			put(t, a, stream[2:30])
			check(t, b.SetReadDeadline(time.Now().Add(5*time.Millisecond)))
			wantErr(t, recvErr(t.Context(), b), os.ErrDeadlineExceeded)
			check(t, b.SetReadDeadline(time.Time{}))
			sent := async(func() error { _, err := a.Write(stream[30:]); return err })
			wantFrame(t, b, p)
			check(t, <-sent)
		}
	})
}

func TestContextLeavesTheUsersDeadlineInPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, y := net.Pipe()
		defer y.Close()
		c, begin := Wrap(x), time.Now()
		check(t, c.SetDeadline(begin.Add(time.Hour)))
		wantErr(t, recvErr(soon(t), c), context.DeadlineExceeded)
		wantErr(t, c.SendFrame(soon(t), nil), context.DeadlineExceeded) // nothing was written: still open
		_, err := c.Read(make([]byte, 1))
		if ne, ok := errors.AsType[net.Error](err); !ok || !ne.Timeout() || time.Since(begin) != time.Hour {
			t.Fatalf("got %v after %v", err, time.Since(begin))
		}
	})
}

func TestCutInsideAFrameIsNotEOF(t *testing.T) {
	for cut, want := range map[int]error{0: io.EOF, 1: io.ErrUnexpectedEOF, 4: io.ErrUnexpectedEOF, 99: io.ErrUnexpectedEOF} {
		eachKind(t, func(t *testing.T, a, b *Conn) {
			put(t, a, wire(nil, noise(20_000))[:prefixLen+cut])
			check(t, a.Close())
			wantFrame(t, b, nil)
			if err := recvErr(t.Context(), b); err != want {
				t.Fatalf("cut at %d: got %v, want %v", cut, err, want)
			}
		})
	}
}

func TestResetNeverTurnsIntoEOF(t *testing.T) {
	testenv.NeedResets(t)
	a, b := pair(t, "tcp")
	check(t, a.nc.(*net.TCPConn).SetLinger(0))
	check(t, a.Close())
	for range 2 {
		if err := recvErr(t.Context(), b); err == nil || errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
	}
}

func TestPartlyWrittenFrameClosesTheConnection(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		ctx, cancel := context.WithCancel(t.Context())
		sent := async(func() error { return a.SendFrame(ctx, make([]byte, overflow)) })
		_, err := io.ReadFull(b.nc, make([]byte, 1))
		check(t, err)
		cancel()
		wantErr(t, <-sent, context.Canceled)
		wantErr(t, a.SendFrame(t.Context(), nil), xtc.ErrClosed)
		_, err = io.Copy(io.Discard, b)
		check(t, err)
	})
}

func TestFullQueueWaitsAndCallerKeepsItsBuf(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		big, small := make([]byte, overflow), xtc.Clone([]byte("next"))
		check(t, a.SendFrameOwned(t.Context(), xtc.Clone(big)))
		wantErr(t, a.SendFrameOwned(soon(t), small), context.DeadlineExceeded)
		// Giving up a place in the queue harms nobody.
		wantErr(t, a.Flush(soon(t)), context.DeadlineExceeded)
		wantErr(t, a.SendFrame(soon(t), []byte("never")), context.DeadlineExceeded)
		sent := async(func() error { return errors.Join(a.SendFrameOwned(t.Context(), small), a.Close()) })
		wantFrame(t, b, big)
		wantFrame(t, b, []byte("next"))
		wantErr(t, recvErr(t.Context(), b), io.EOF)
		check(t, <-sent)
	})
}

func TestCloseGivesUpOnAStalledPeer(t *testing.T) {
	eachKind(t, func(t *testing.T, a, _ *Conn) {
		check(t, a.SendFrameOwned(t.Context(), xtc.Alloc(overflow)))
		wantErr(t, a.Close(), xtc.ErrTimeout)
	}, WithCloseTimeout(10*time.Millisecond))
}

func TestWriteDeadlineWithFramesQueued(t *testing.T) {
	eachKind(t, func(t *testing.T, a, _ *Conn) {
		check(t, a.SendFrameOwned(t.Context(), xtc.Alloc(overflow)))
		check(t, a.SetWriteDeadline(time.Now()))
		wantErr(t, a.Flush(t.Context()), os.ErrDeadlineExceeded, xtc.ErrClosed)
		wantErr(t, a.Close(), os.ErrDeadlineExceeded)
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	eachKind(t, func(t *testing.T, a, _ *Conn) {
		ctx := t.Context()
		var waits []<-chan error
		for range 2 {
			waits = append(waits,
				async(func() error { return recvErr(ctx, a) }),
				async(func() error { return a.SendFrame(ctx, make([]byte, overflow)) }))
		}
		eventually(t, "all to wait", a.is(func() bool {
			return a.out != nil && a.out.waiting == 1 && a.cold != nil && !a.cold.readers.Empty()
		}))
		check(t, a.Close())
		for _, w := range waits {
			wantErr(t, <-w, xtc.ErrClosed, net.ErrClosed)
		}
		b := xtc.Alloc(1)
		wantErr(t, a.SendFrameOwned(ctx, b), xtc.ErrClosed)
		b.Move().Release() // still the caller's
		wantErr(t, a.Close(), xtc.ErrClosed)
	})
}

func TestCloseWriteLeavesInputOpen(t *testing.T) {
	a, b := pair(t, "tcp")
	check(t, a.SendFrameOwned(t.Context(), xtc.Clone([]byte("last"))))
	check(t, a.CloseWrite(t.Context()))
	wantErr(t, a.SendFrame(t.Context(), nil), xtc.ErrClosed)
	wantFrame(t, b, []byte("last"))
	wantErr(t, recvErr(t.Context(), b), io.EOF)
	check(t, b.SendFrame(t.Context(), []byte("bye")))
	wantFrame(t, a, []byte("bye"))
	check(t, a.Close())
}

// In libxtc this raised SIGPIPE.
func TestSendToClosedPeerIsAnError(t *testing.T) {
	sends := map[string]func(context.Context, *Conn) error{
		"lent": func(ctx context.Context, c *Conn) error { return c.SendFrame(ctx, []byte("x")) },
		"owned": func(ctx context.Context, c *Conn) error {
			check(t, c.SendFrameOwned(ctx, xtc.Alloc(1)))
			return c.Flush(ctx)
		},
	}
	for name, send := range sends {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, a, b *Conn) {
				check(t, b.Close())
				eventually(t, "a send to fail", func() bool { return send(t.Context(), a) != nil })
			})
		})
	}
}

// In libxtc a kill could not end some waits, and a killed waiter kept its place.
func TestKillEndsEveryWait(t *testing.T) {
	type wait func(ctx context.Context, c *Conn, ln *Listener) error
	for name, w := range map[string]wait{
		"Accept":    func(ctx context.Context, _ *Conn, ln *Listener) error { _, err := ln.Accept(ctx); return err },
		"RecvFrame": func(ctx context.Context, c *Conn, _ *Listener) error { return recvErr(ctx, c) },
		"turn":      func(ctx context.Context, c *Conn, _ *Listener) error { return c.SendFrame(ctx, nil) },
		"room":      func(ctx context.Context, c *Conn, _ *Listener) error { return c.SendFrameOwned(ctx, xtc.Buf{}) },
		"Flush":     func(ctx context.Context, c *Conn, _ *Listener) error { return c.Flush(ctx) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair(t, "tcp")
			ln, loop, big := listen(t, "tcp"), newLoop(t), make([]byte, overflow)
			check(t, a.SendFrameOwned(t.Context(), xtc.Clone(big)))
			// Of two in the same wait, one is in the kernel's and one behind it.
			var pids []proc.PID
			errs := make(chan error, 2)
			for range cap(errs) {
				pids = append(pids, start(t, proc.Func(func(p *proc.Proc) error {
					errs <- w(context.WithoutCancel(p), a, ln)
					return nil
				}), loop))
			}
			eventually(t, "both to wait", a.is(func() bool {
				ln.mu.Lock()
				defer ln.mu.Unlock()
				return a.out.waiting == 2 || !ln.others.Empty() || a.cold != nil && !a.cold.readers.Empty()
			}))
			for _, pid := range pids {
				pid.Kill()
			}
			for range pids {
				wantErr(t, <-errs, xtc.ErrKilled)
			}

			wantFrame(t, b, big)
			check(t, a.SendFrame(t.Context(), []byte("out")))
			wantFrame(t, b, []byte("out"))
			check(t, b.SendFrame(t.Context(), []byte("in")))
			wantFrame(t, a, []byte("in"))
			dial(t, ln)
			c, err := ln.Accept(t.Context())
			check(t, err)
			check(t, c.Close())
		})
	}
}

// In libxtc one unread message made a send to a slow peer spin.
func TestSendToSlowPeerIgnoresMail(t *testing.T) {
	// A bubble's clock moves only while all are blocked, so a spin would hang here.
	synctest.Test(t, func(t *testing.T) {
		x, y := net.Pipe()
		a, b := Wrap(x), Wrap(y)
		mail := make(chan any, 1)
		pid := start(t, proc.Func(func(p *proc.Proc) error {
			err := errors.Join(p.SendValue(p.Self(), "unread"), a.SendFrameOwned(p, xtc.Alloc(0)), a.SendFrame(p, []byte("x")))
			m, _ := p.RecvTimeout(0)
			mail <- m.Value
			return err
		}), newLoop(t))
		time.Sleep(time.Hour)
		check(t, pid.SendValue("more"))
		time.Sleep(time.Hour)
		wantFrame(t, b, nil)
		wantFrame(t, b, []byte("x"))
		if got := <-mail; got != "unread" {
			t.Errorf("the mailbox held %v", got)
		}
	})
}

func TestBlockedHandlerDoesNotHoldUpTheLoop(t *testing.T) {
	loop := newLoop(t, xtc.WithWorkers(1))
	stalled, _ := pair(t, "tcp")
	pid := start(t, proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
		return stalled.SendFrame(p, make([]byte, overflow))
	}), loop)
	defer pid.Kill()
	check(t, pid.SendValue(1))
	check(t, pid.SendValue(2))
	eventually(t, "the send to begin", stalled.is(func() bool { return stalled.out != nil }))
	a, b := pair(t, "tcp")
	start(t, pumped(echo)(b), loop)
	wantEcho(t, a)
}
