package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"time"

	"github.com/goxtc/goxtc/bench/internal/machine"
	xnet "github.com/goxtc/goxtc/net"
	xtls "github.com/goxtc/goxtc/tls"
)

// A sample is the outcome of one round.
type sample struct {
	throughput float64 // MiB of payload a second, until the sink has it all
	cpu        float64 // ms of this process for each GiB
	reuse      float64 // µs, or NaN if there is no buffer
	off        error   // why the fast path was not active
}

// A round sends one message by one path, on a new connection.
type round struct {
	path
	peer string
	m    *message
	req  request

	sample
	frames int64 // all that were sent, probes included
}

func runRound(ctx context.Context, p path, peer string, m *message, budget time.Duration) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, budget+patience)
	defer cancel()
	r := &round{path: p, peer: peer, m: m}
	r.req = request{Version: version, Size: uint32(len(m.payload())), Budget: budget, Round: rand.Uint64()}
	if p.receives {
		err := r.receive(ctx)
		return r.sample, err
	}
	do := r.stream
	if p.send == nil {
		do = r.relay
	}
	if err := do(ctx); err != nil {
		return sample{}, err
	}
	return r.sample, r.verify(ctx)
}

// ask connects to the sink, until ctx ends, and returns its certificate too.
func (r *round) ask(ctx context.Context, j job) (net.Conn, []byte, error) {
	c, err := new(net.Dialer).DialContext(ctx, "tcp", r.peer)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { c.Close() })
	req := r.req
	req.Job = j
	var size uint32
	if err = binary.Write(c, binary.BigEndian, req); err == nil {
		err = binary.Read(c, binary.BigEndian, &size)
	}
	if err != nil || size > 4096 {
		return nil, nil, errors.Join(fmt.Errorf("%s is not a sink of this version", r.peer), err)
	}
	der := make([]byte, size)
	_, err = io.ReadFull(c, der)
	return c, der, err
}

func (r *round) connect(ctx context.Context, j job) (*xnet.Conn, error) {
	c, der, err := r.ask(ctx, j)
	if err != nil {
		return nil, err
	}
	if j != swallowTLS {
		return xnet.Wrap(c, r.opts...), nil
	}
	// This authenticates nobody. Only noise is sent, and TLS is here for its cost.
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return xtls.Client(ctx, c, &tls.Config{RootCAs: roots, ServerName: sinkName}, r.tlsOpts...)
}

func (r *round) stream(ctx context.Context) error {
	j := swallow
	if r.tls {
		j = swallowTLS
	}
	c, err := r.connect(ctx, j)
	if err != nil {
		return err
	}
	defer c.Close()
	// ctx ends a hung round by closing the socket, so sends need not watch it.
	unwatched := context.WithoutCancel(ctx)
	if err := r.probe(ctx, c); err != nil {
		return err
	}
	err = r.timed(func() error {
		burst := max(1, (16<<10)/len(r.m.frame)) // between looks at the clock
		for end := time.Now().Add(r.req.Budget); r.frames == probes || time.Now().Before(end); r.frames += int64(burst) {
			for range burst {
				if err := r.send(unwatched, c, r.m); err != nil {
					return err
				}
			}
		}
		if err := c.CloseWrite(ctx); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, c) // the sink closes when it has everything
		return err
	})
	if r.active != nil {
		r.off = r.active(c)
	}
	return err
}

// probe times single frames on the idle connection.
func (r *round) probe(ctx context.Context, c *xnet.Conn) error {
	var times []float64
	for ; r.frames < probes; r.frames++ {
		start := time.Now()
		err := r.send(context.WithoutCancel(ctx), c, r.m)
		if err == nil && r.reusable != nil {
			err = r.reusable(ctx, c)
		}
		took := time.Since(start)
		if err == nil {
			_, err = io.ReadFull(c, make([]byte, 1))
		}
		if err != nil {
			return err
		}
		if r.untilReceived {
			took = time.Since(start)
		}
		times = append(times, took.Seconds()*1e6)
	}
	r.reuse = median(times)
	return nil
}

// relay passes frames from the sink back to it.
func (r *round) relay(ctx context.Context) error {
	r.reuse = math.NaN()
	to, err := r.connect(ctx, swallowOnly)
	if err != nil {
		return err
	}
	defer to.Close()
	from, err := r.connect(ctx, feed)
	if err != nil {
		return err
	}
	return r.timed(func() error {
		t, _, err := xnet.Relay(ctx, from, to)
		r.frames, r.off = (t.Direct+t.Copied)/int64(len(r.m.frame)), t.Fallback
		return err
	})
}

// receive takes frames from the sink, and checks each.
func (r *round) receive(ctx context.Context) error {
	r.reuse = math.NaN()
	c, err := r.connect(ctx, feed)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	unwatched := context.WithoutCancel(ctx)
	err = r.timed(func() error {
		for ; ; r.frames++ {
			b, err := c.RecvFrame(unwatched)
			if err == io.EOF && r.frames > 0 {
				return nil
			} else if err != nil {
				return err
			}
			same := bytes.Equal(b.Bytes(), r.m.payload())
			b.Release()
			if !same {
				return fmt.Errorf("frame %d is not what the sink sends", r.frames)
			}
		}
	})
	if r.active != nil {
		r.off = r.active(c)
	}
	return err
}

// timed measures the frames that f adds to r.frames.
func (r *round) timed(f func() error) error {
	before, start := r.frames, time.Now()
	cpu0, err0 := machine.CPUTime()
	err := f()
	cpu1, err1 := machine.CPUTime()
	bytes := float64(r.frames-before) * float64(r.req.Size)
	r.throughput = bytes / (1 << 20) / time.Since(start).Seconds()
	r.cpu = (cpu1 - cpu0).Seconds() * 1e3 / (bytes / (1 << 30))
	return errors.Join(err, err0, err1)
}

// verify checks that the sink got exactly the frames that were counted.
func (r *round) verify(ctx context.Context) error {
	c, _, err := r.ask(ctx, report)
	if err != nil {
		return err
	}
	var got receipt
	if err := binary.Read(c, binary.BigEndian, &got); err != nil {
		return err
	}
	if got.Round != r.req.Round {
		return errors.New("the sink is serving another sender too")
	}
	want := receipt{Round: r.req.Round}
	for range r.frames {
		_, _ = want.Write(r.m.frame) // never fails
	}
	if got != want || r.frames == 0 {
		return fmt.Errorf("the sink got %d bytes with CRC %08x, not %d with %08x", got.Bytes, got.CRC, want.Bytes, want.CRC)
	}
	return nil
}
