package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
)

const (
	echoConns  = 64
	pumpWindow = 64
	frameSize  = 4 + len(payload{})
)

// One client, in another OS process, loads every server. It shares the cores
// with them, which draws all ratios towards 1.
func echo() []workload {
	return []workload{{
		name: "echo", about: "a frame echoed over loopback TCP: 64 connections, one in flight on each", unit: nanoseconds,
		client:  echoClient(1),
		entries: echoServers(0),
		targets: []target{faster(final, goxtc, 1, channels)},
	}, {
		name: "echo-32", about: "the same with 32 in flight on each", unit: nanoseconds,
		client:  echoClient(32),
		entries: echoServers(1),
		targets: []target{faster(final, goxtc, 2, otp)},
	}}
}

// echoServers passes batch to erl/echo.erl.
func echoServers(batch int) []entry {
	return []entry{
		{name: goxtc, run: onLoop(echoHandlers)},
		{name: otp, erl: fmt.Sprint("echo ", batch)},
		{name: channels, run: echoGoroutines},
	}
}

// An exchange sends a batch of numbered frames and checks their echo.
type exchange struct {
	conn    net.Conn
	out, in []byte
	sent    int
}

// newExchange connects and does a first exchange, so that the server is set up.
func newExchange(s *server, frames int) (*exchange, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	b := newPayload(0)
	out := bytes.Repeat(append(binary.BigEndian.AppendUint32(nil, uint32(len(b))), b[:]...), frames)
	x := &exchange{conn: conn, out: out, in: make([]byte, len(out))}
	return x, x.do()
}

func newExchanges(s *server, frames int) (xs []*exchange, err error) {
	xs = make([]*exchange, echoConns)
	for i := range xs {
		if xs[i], err = newExchange(s, frames); err != nil {
			return nil, err
		}
	}
	return xs, nil
}

func (x *exchange) do() error {
	for frame := range slices.Chunk(x.out, frameSize) {
		setCount(frame[4:], x.sent)
		x.sent++
	}
	if _, err := x.conn.Write(x.out); err != nil {
		return err
	}
	if _, err := io.ReadFull(x.conn, x.in); err != nil {
		return err
	}
	if !bytes.Equal(x.in, x.out) {
		return errors.New("the echo differs from what was sent")
	}
	return nil
}

func echoClient(inFlight int) func(*round, *server) error {
	return func(r *round, s *server) error {
		xs, err := newExchanges(s, inFlight)
		if err != nil {
			return err
		}
		// The first, short pass is a warm-up.
		for _, d := range []time.Duration{r.budget / 4, 2 * r.budget} {
			var wg sync.WaitGroup
			var batches atomic.Int64
			var over atomic.Bool
			errs := make([]error, len(xs))
			r.start()
			time.AfterFunc(d, func() { over.Store(true) })
			for i, x := range xs {
				wg.Go(func() {
					n := int64(0)
					for ; n == 0 || errs[i] == nil && !over.Load(); n++ {
						errs[i] = x.do()
					}
					batches.Add(n)
				})
			}
			wg.Wait()
			r.stop(int(batches.Load()) * inFlight)
			if err := errors.Join(errs...); err != nil {
				return err
			}
		}
		return nil
	}
}

// echoFrame sends a pumped frame back on its connection.
func echoFrame(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	if c, ok := m.Value.(*xnet.Conn); ok {
		return c.SendFrameOwned(p, m.Buf)
	}
	return proc.ErrDone // xnet.Closed
}

func echoHandlers(p *proc.Proc, _ *round) error {
	l, err := xnet.Listen(p, "tcp", loopback+":0")
	if err != nil {
		return err
	}
	defer l.Close()
	_, err = xnet.Server{Listener: l, Conn: func(c *xnet.Conn) proc.Spec {
		return proc.Init(func(p *proc.Proc) (proc.Body, error) {
			_, err := c.Pump(p.Self(), pumpWindow)
			return proc.Handler(echoFrame), err
		})
	}}.Start(p)
	if err != nil {
		return err
	}
	return serve(l.Addr())
}

func echoGoroutines(*round) error {
	l, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return err
	}
	defer l.Close()
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go echoConn(c)
		}
	}()
	return serve(l.Addr())
}

// echoConn buffers both ways and flushes only when it has run out of input.
func echoConn(c net.Conn) {
	defer c.Close()
	in, out := bufio.NewReader(c), bufio.NewWriter(c)
	var frame []byte
	for {
		prefix, err := in.Peek(4)
		if err != nil {
			return
		}
		size := 4 + int(binary.BigEndian.Uint32(prefix))
		if size > 16<<20 {
			return
		}
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		if _, err := out.Write(frame); err != nil || in.Buffered() == 0 && out.Flush() != nil {
			return
		}
	}
}
