package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/examples/internal/tnt/server"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xtc"
)

func start(tb testing.TB, ln *xnet.Listener, err error) (addr string) {
	looptest.OK(tb, err)
	tb.Cleanup(func() { ln.Close() })
	looptest.Start(tb, tb.Context(), server.Config{}.Tree(ln), proc.WithLoop(looptest.New(tb)))
	return ln.Addr().String()
}

// stream sends size bytes in pieces of many sizes, and wants them back and then the end.
func stream(t *testing.T, c *xnet.Conn, seed byte, size int) {
	defer c.Close()
	source := rand.NewChaCha8([32]byte{seed})
	data := make([]byte, size)
	_, _ = source.Read(data)
	sent := make(chan error, 1)
	go func() {
		err := c.SetDeadline(time.Now().Add(looptest.Patience))
		for rest := data; len(rest) > 0 && err == nil; {
			var n int
			n, err = c.Write(rest[:min(len(rest), 1<<(source.Uint64()%18))])
			rest = rest[n:]
		}
		sent <- errors.Join(err, c.CloseWrite(t.Context()))
	}()
	got, err := io.ReadAll(c)
	if err = errors.Join(err, <-sent); err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes of %d, or other bytes: %v", len(got), size, err)
	}
}

func streams(t *testing.T, dial func() (*xnet.Conn, error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for i, size := range []int{0, 1, 300, 70_000, 1 << 20, 3 << 20} {
		c, err := dial()
		looptest.OK(t, err)
		wg.Go(func() { stream(t, c, byte(i), size) })
	}
}

func TestEcho(t *testing.T) {
	for name, cfg := range map[string]server.Config{"poller": {}, "io_uring": {IOUring: true}} {
		t.Run(name, func(t *testing.T) {
			ln, err := cfg.Listen(t.Context(), "")
			looptest.OK(t, err)
			dial := func() (*xnet.Conn, error) { return xnet.Dial(t.Context(), "tcp", ln.Addr().String()) }
			first, err := dial()
			looptest.OK(t, err)
			defer first.Close()
			accepted, err := ln.Accept(t.Context())
			looptest.OK(t, err)
			defer accepted.Close()
			start(t, ln, nil)
			if err := accepted.IOUring(); errors.Is(err, errors.ErrUnsupported) {
				testenv.Missing(t, "io_uring")
			} else {
				looptest.Equal(t, err == nil, cfg.IOUring)
			}
			streams(t, dial)
		})
	}
}

func TestEchoOverTLS(t *testing.T) {
	ca := testcert.New(t)
	ln, err := xtls.Listen(t.Context(), "tcp", "", ca.Server())
	addr := start(t, ln, err)
	streams(t, func() (*xnet.Conn, error) { return xtls.Dial(t.Context(), "tcp", addr, ca.Client()) })
}

// A spy notes where the bytes of the latest read went, and whether all writes came from there.
type spy struct {
	net.Conn
	read chan *byte
	same chan bool
}

func (s spy) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.read <- &p[0]
	}
	return n, err
}

func (s spy) Write(p []byte) (int, error) {
	s.same <- &p[0] == <-s.read
	return s.Conn.Write(p)
}

func TestSendsBackTheVeryBuffer(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		near, far := net.Pipe()
		defer near.Close()
		s := spy{far, make(chan *byte, 1), make(chan bool, 1)}
		c := xnet.Wrap(s)
		defer c.Close()
		looptest.Start(t, p, server.Config{}.Tree(nil).Children[0].Spec.(xnet.Server).Conn(c))
		for _, size := range []int{1, 256, 10_000} {
			_, err := near.Write(make([]byte, size))
			looptest.OK(t, err)
			_, err = io.ReadFull(near, make([]byte, size))
			looptest.OK(t, err)
			looptest.Equal(t, <-s.same, true)
		}
	})
}

func TestOutlivesKillsAndStalledClients(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		cfg := server.Config{MaxClients: 1, Idle: time.Second}
		ln, err := cfg.Listen(p, "")
		looptest.OK(t, err)
		defer ln.Close()
		looptest.Start(t, p, cfg.Tree(ln))
		for _, mishap := range []func(c *xnet.Conn){
			func(*xnet.Conn) { pg.Named(p.Loop(), server.Clients).Members()[0].Kill() },
			func(*xnet.Conn) { pid, _ := proc.Whereis(p.Loop(), server.Listener); pid.Kill() },
			func(c *xnet.Conn) { looptest.OK(t, c.WriteOwned(p, xtc.Alloc(3<<20))) }, // and never reads
			func(*xnet.Conn) {},
		} {
			c, err := xnet.Dial(p, "tcp", ln.Addr().String(), xnet.WithIdleTimeout(time.Minute))
			looptest.OK(t, err)
			defer c.Close()
			looptest.OK(t, c.SendFrame(p, []byte("ping")))
			back, err := c.RecvFrame(p)
			looptest.OK(t, err)
			looptest.Equal(t, string(back.Bytes()), "ping")
			back.Release()
			mishap(c)
			sim.Settle(p)
		}
		return nil
	}, sim.WithSeeds(10), sim.WithLeakCheck(), sim.WithNetShortIO(0.1))
}
