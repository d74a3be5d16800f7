package main

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/examples/internal/tnt/server"
	"github.com/goxtc/goxtc/internal/looptest"
)

// plainEcho is the peer: a goroutine and a buffer for each connection.
func plainEcho(b *testing.B) (addr string) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	looptest.OK(b, err)
	b.Cleanup(func() { ln.Close() })
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			go func() {
				defer c.Close()
				buf := make([]byte, 64<<10)
				for n, err := c.Read(buf); err == nil; n, err = c.Read(buf) {
					_, _ = c.Write(buf[:n]) // the client notices
				}
			}()
		}
	}()
	return ln.Addr().String()
}

// roundTrips returns how long 64 clients take for 200 each.
func roundTrips(b *testing.B, addr string, size int) float64 {
	var wg sync.WaitGroup
	begin := time.Now()
	for range 64 {
		wg.Go(func() {
			buf := make([]byte, size)
			c, err := net.Dial("tcp", addr)
			for i := 0; i < 200 && err == nil; i++ {
				if _, err = c.Write(buf); err == nil {
					_, err = io.ReadFull(c, buf)
				}
			}
			if err != nil {
				b.Error(err)
				return
			}
			c.Close()
		})
	}
	wg.Wait()
	return time.Since(begin).Seconds()
}

// BenchmarkEcho gives tnt's speed as a multiple of plainEcho's. An iteration runs both.
func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{64, 32 << 10} {
		for _, ring := range []bool{false, true} {
			b.Run(fmt.Sprintf("bytes=%d/uring=%v", size, ring), func(b *testing.B) {
				ln, err := server.Config{IOUring: ring}.Listen(b.Context(), "")
				ours, peer := start(b, ln, err), plainEcho(b)
				var ratios []float64
				for b.Loop() {
					ratios = append(ratios, roundTrips(b, peer, size)/roundTrips(b, ours, size))
				}
				slices.Sort(ratios)
				b.ReportMetric(ratios[0], "x-least")
				b.ReportMetric(ratios[len(ratios)/2], "x-median")
				b.ReportMetric(ratios[len(ratios)-1], "x-most")
			})
		}
	}
}
