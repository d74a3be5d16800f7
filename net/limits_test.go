package xnet

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

const shortLimit = 20 * time.Millisecond

func isLimit(err error, k limit) bool {
	return errors.Is(err, xtc.ErrTimeout) && errors.Is(err, xtc.ErrClosed) && strings.Contains(err.Error(), k.String()+" limit")
}

func wantLimit(tb testing.TB, err error, k limit) {
	tb.Helper()
	if !isLimit(err, k) {
		tb.Fatalf("got error %v, want the %v limit", err, k)
	}
}

// Each bad client, which goes on until its connection fails, and the limit that ends it.
var badClients = []struct {
	limit  limit
	option func(time.Duration) Option
	act    func(c net.Conn)
}{
	{idleLimit, WithIdleTimeout, func(c net.Conn) { _, _ = c.Read(make([]byte, 1)) }},
	{readLimit, WithReadTimeout, func(c net.Conn) {
		for _, err := c.Write([]byte{0, 1, 0, 0}); err == nil; _, err = c.Write([]byte{0}) {
			time.Sleep(time.Millisecond)
		}
	}},
	{writeLimit, WithWriteTimeout, func(c net.Conn) {
		frame := wire(make([]byte, 1<<18))
		for err := error(nil); err == nil; {
			_, err = c.Write(frame)
		}
	}},
}

func TestLimitsFreeAServersSlot(t *testing.T) {
	ca := testcert.New(t)
	for _, secure := range []bool{false, true} {
		for _, bad := range badClients {
			t.Run(fmt.Sprint(bad.limit, ",tls=", secure), func(t *testing.T) {
				inner, err := net.Listen("tcp", "127.0.0.1:0")
				check(t, err)
				if secure {
					inner = tls.NewListener(inner, ca.Server())
				}
				ln, err := WrapListener(inner, bad.option(shortLimit))
				check(t, err)
				defer ln.Close()
				ended := make(chan error, 2)
				start(t, Server{Listener: ln, MaxConns: 1, Conn: pumped(func(p *proc.Proc, m proc.Msg) (err error) {
					defer m.Release()
					if closed, ok := m.Value.(Closed); ok {
						err = closed.Err
					} else if err = echo(p, m); err == nil {
						return nil
					}
					ended <- err
					return proc.ErrDone
				})}, newLoop(t))
				for range 2 { // the second is served only if the first lost its slot
					c := dial(t, ln).NetConn()
					if secure {
						cfg := ca.Client()
						cfg.ServerName = "localhost"
						c = tls.Client(c, cfg)
					}
					bad.act(c)
					wantLimit(t, <-ended, bad.limit)
				}
			})
		}
	}
}

func TestLimitsSpareTheClientOfASlowPump(t *testing.T) {
	t.Parallel()
	const limit = 500 * time.Millisecond // longer than a busy machine keeps a reader from its bytes
	test := func(t *testing.T, kind string, window int) {
		a, b := pair(t, kind, WithIdleTimeout(limit), WithReadTimeout(limit))
		stream := wire(numbered(0), numbered(1), numbered(2))
		if window == 1 {
			stream = append(stream, 0) // a frame begins, unseen behind the window
		}
		put(t, a, stream)
		in := newInbox(t)
		pumpTo(t, b, in, window)
		time.Sleep(limit * 3 / 2) // real sockets have no virtual time
		if b.is(func() bool { return b.closed })() {
			t.Fatal("the client was blamed")
		}
		for i := range 3 {
			in.wantFrame(t, b, numbered(i))
		}
		in.wantClosed(t, b, xtc.ErrTimeout)
	}
	var wg sync.WaitGroup // they only wait, so all run at once, whatever -parallel says
	for _, kind := range kinds() {
		for _, window := range []int{1, 64} {
			wg.Go(func() { t.Run(fmt.Sprint(kind, ",window=", window), func(t *testing.T) { test(t, kind, window) }) })
		}
	}
	wg.Wait()
}

func TestLimitsEndAStalledSendFile(t *testing.T) {
	f := hugeFile(t)
	eachKind(t, func(t *testing.T, a, _ *Conn) {
		_, err := a.SendFile(t.Context(), f, 0, overflow)
		wantLimit(t, err, writeLimit)
		wantLimit(t, recvErr(t.Context(), a), writeLimit)
	}, WithWriteTimeout(shortLimit))
}

// every calls f n times, each after d, unless it fails.
func every(p *proc.Proc, n int, d time.Duration, f func() error) (err error) {
	for ; n > 0 && err == nil; n-- {
		err = errors.Join(p.Sleep(d), f())
	}
	return err
}

func TestSimLimitsAreExact(t *testing.T) {
	const s = time.Second
	type side func(p *proc.Proc, c *Conn) error
	silent := func(*proc.Proc, *Conn) error { return nil }
	trickle := func(stream []byte, piece int, d time.Duration) side {
		return func(p *proc.Proc, c *Conn) error {
			rest := stream
			return every(p, len(stream)/piece, d, func() error {
				_, err := c.Write(rest[:piece])
				rest = rest[piece:]
				return err
			})
		}
	}
	receive := func(p *proc.Proc, c *Conn) error { return every(p, 1000, 0, func() error { return recvErr(p, c) }) }
	pump := func(p *proc.Proc, c *Conn) error {
		_, err := c.Pump(p.Self(), 2)
		for err == nil {
			var m proc.Msg
			m, err = p.RecvTimeout(time.Hour)
			if closed, ok := m.Value.(Closed); ok {
				err = closed.Err
			}
			m.Release()
		}
		return err
	}
	impatient := func(p *proc.Proc, c *Conn) error {
		for {
			ctx, cancel := context.WithTimeout(p, 700*time.Millisecond)
			err := recvErr(ctx, c)
			if cancel(); errors.Is(err, xtc.ErrClosed) {
				return err
			}
		}
	}
	late := func(p *proc.Proc, c *Conn) error { return errors.Join(p.Sleep(100*s), receive(p, c)) }
	send := func(p *proc.Proc, c *Conn) error { return c.SendFrame(p, make([]byte, 1<<20)) }
	slowReader := func(p *proc.Proc, c *Conn) error {
		return every(p, 8, 2*s, func() error { _, err := io.ReadFull(c, make([]byte, copyChunk)); return err })
	}
	long, short := wire(make([]byte, 99)), wire([]byte("ab"), []byte("cd"), []byte("ef"), []byte("gh"))
	for name, test := range map[string]struct {
		client, server side
		limit          limit
		after          time.Duration
	}{
		"silent":               {silent, receive, idleLimit, 10 * s},
		"silent, pumped":       {silent, pump, idleLimit, 10 * s},
		"silent, in many":      {silent, impatient, idleLimit, 10 * s},
		"trickling":            {trickle(long, 1, 2*s), receive, readLimit, 7 * s},
		"trickling, pumped":    {trickle(long, 1, 2*s), pump, readLimit, 7 * s},
		"trickling, in many":   {trickle(long, 1, 2*s), impatient, readLimit, 7 * s},
		"frames that overlap":  {trickle(short, 4, 2*s), pump, idleLimit, 22 * s},
		"the server is late":   {trickle(long[:1], 1, s), late, readLimit, 105 * s},
		"stalled":              {silent, send, writeLimit, 3 * s},
		"slow and then stalls": {slowReader, send, writeLimit, 19 * s},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Test(t, func(p *proc.Proc) error {
				a, b, err := simPair(p, WithIdleTimeout(10*s), WithReadTimeout(5*s), WithWriteTimeout(3*s))
				if err != nil {
					return err
				}
				defer a.Close()
				begin := time.Now()
				if _, err := proc.Func(func(p *proc.Proc) error { _ = test.client(p, a); return nil }).Start(p); err != nil {
					return err
				}
				err = test.server(p, b)
				if took := time.Since(begin); !isLimit(err, test.limit) || took != test.after {
					return fmt.Errorf("after %v: %w", took, err)
				}
				return p.Sleep(time.Hour)
			}, sim.WithSeeds(5), sim.WithLeakCheck())
		})
	}
}

func TestLimitsAreChecked(t *testing.T) {
	for _, bad := range badClients {
		_, err := Listen(t.Context(), "tcp", "", bad.option(-1))
		wantErr(t, err, xtc.ErrInvalid)
	}
}
