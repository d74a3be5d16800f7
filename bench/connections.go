package main

import (
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
)

// Each connection echoes one frame before it falls idle. The kernel's memory for
// sockets is not counted.
func connections() []workload {
	const served = goxtc + " with Server" // adds a process for each connection
	return []workload{{
		name: "connections", about: "memory for each of 9,000 idle pumped connections", unit: bytesEach,
		size: 9000, client: holdConnections(func(u usage) float64 { return u.bytes }),
		entries: []entry{
			{name: goxtc, run: onLoop(pumpAll)},
			{name: served, run: onLoop(echoHandlers)},
			{name: channels, run: echoGoroutines},
		},
		targets: []target{atMost(goxtc, 1024)},
	}, {
		name: "connections-goroutines", about: "goroutines for each of them", unit: "goroutines",
		size: 9000, client: holdConnections(func(u usage) float64 { return u.goroutines }),
		entries: []entry{{name: served, run: onLoop(echoHandlers)}},
		// Workers and the poller start on demand and are counted too.
		targets: []target{atMost(served, 0.01)},
	}}
}

func holdConnections(pick func(usage) float64) func(*round, *server) error {
	return func(r *round, s *server) error {
		before, err := s.usage()
		if err != nil {
			return err
		}
		for range r.n {
			if _, err := newExchange(s, 1); err != nil {
				return err
			}
		}
		after, err := s.usage()
		r.value = (pick(after) - pick(before)) / float64(r.n)
		return err
	}
}

// pumpAll pumps every connection to one Handler.
func pumpAll(p *proc.Proc, _ *round) error {
	echoer, err := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		if closed, ok := m.Value.(xnet.Closed); ok {
			closed.Conn.Close()
			return nil
		}
		return echoFrame(p, m)
	}).Start(p)
	if err != nil {
		return err
	}
	l, err := xnet.Listen(p, "tcp", loopback+":0")
	if err != nil {
		return err
	}
	defer l.Close()
	go func() {
		for {
			c, err := l.Accept(p)
			if err != nil {
				return
			}
			if _, err := c.Pump(echoer, pumpWindow); err != nil {
				c.Close() // the client reports it
			}
		}
	}()
	return serve(l.Addr())
}
