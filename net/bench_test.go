package xnet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// plainEcho is the peer: a goroutine per connection that flushes when it has
// nothing more to read.
func plainEcho(c net.Conn) {
	defer c.Close()
	r, w := bufio.NewReader(c), bufio.NewWriter(c)
	for {
		prefix, err := r.Peek(prefixLen)
		if err != nil {
			return
		}
		frame, err := r.Peek(prefixLen + int(binary.BigEndian.Uint32(prefix)))
		if err != nil {
			return
		}
		_, _ = w.Write(frame) // Flush reports it
		_, _ = r.Discard(len(frame))
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

// BenchmarkEcho gives the time per 64-byte frame over 64 connections.
func BenchmarkEcho(b *testing.B) {
	for _, inFlight := range []int{1, 32} {
		b.Run(fmt.Sprintf("inflight=%d/pump", inFlight), func(b *testing.B) {
			ln := listen(b, "tcp")
			start(b, Server{Listener: ln, Conn: pumped(echo)}, newLoop(b))
			load(b, ln, inFlight)
		})
		b.Run(fmt.Sprintf("inflight=%d/goroutines", inFlight), func(b *testing.B) {
			ln := listen(b, "tcp")
			go func() {
				for c, err := ln.ln.Accept(); err == nil; c, err = ln.ln.Accept() {
					go plainEcho(c)
				}
			}()
			load(b, ln, inFlight)
		})
	}
}

func load(b *testing.B, ln *Listener, inFlight int) {
	burst := bytes.Repeat(wire(noise(64)), inFlight)
	var conns [64]net.Conn
	for i := range conns {
		conns[i] = dial(b, ln).nc
	}
	var sent atomic.Int64
	var wg sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for _, c := range conns {
		wg.Go(func() {
			back := make([]byte, len(burst))
			for sent.Add(int64(inFlight)) <= int64(b.N) {
				_, err := c.Write(burst)
				if err == nil {
					_, err = io.ReadFull(c, back)
				}
				if err != nil || !bytes.Equal(back, burst) {
					b.Errorf("bad echo: %v", err)
					return
				}
			}
		})
	}
	wg.Wait()
	b.StopTimer()
}
