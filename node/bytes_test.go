package node_test

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A narrowWire passes 10 KB a second, until it is cut.
type narrowWire struct {
	net.Conn
	cut *atomic.Bool
}

func (w narrowWire) Write(b []byte) (n int, err error) {
	for part := range slices.Chunk(b, 1000) {
		if time.Sleep(time.Duration(len(part)) * 100 * time.Microsecond); !w.cut.Load() {
			if _, err := w.Conn.Write(part); err != nil {
				return n, err
			}
		}
		n += len(part)
	}
	return n, nil
}

// Each side is at once the writer and the reader of a frame that takes ten timeouts.
func TestArrivingBytesKeepALinkUp(t *testing.T) {
	const size = 1_000_000
	bubble(t, func(t *testing.T, p *proc.Proc) {
		near, far := siteOn(p.Loop(), node.Config{}), siteOn(lt.New(t), node.Config{})
		x, y := net.Pipe()
		var cut atomic.Bool
		var wg sync.WaitGroup
		wg.Go(func() { must(far.Accept(context.Background(), xnet.Wrap(narrowWire{y, &cut}))) })
		link := must(near.Connect(p, xnet.Wrap(narrowWire{x, &cut})))
		wg.Wait()
		me := far.sees(near, p.Self())
		mirror := near.sees(far, far.start(t, proc.Handler(func(_ *proc.Proc, m proc.Msg) error { return me.SendOwned(m.Buf) })))
		for range 2 {
			lt.OK(t, mirror.SendOwned(filled(size)))
		}
		for range 2 {
			intact(t, must(p.RecvTimeout(time.Hour)).Buf, size)
		}

		lt.OK(t, me.SendOwned(filled(size)))
		time.Sleep(time.Minute)
		cut.Store(true) // a frame that stops is silence after all
		begin := time.Now()
		lt.Is(t, link.Wait(p), xtc.ErrNodeDown)
		if took := time.Since(begin); took > 13*time.Second {
			t.Errorf("silence was noticed after %v", took)
		}
		time.Sleep(time.Minute) // for the wire's writer
	})
}

func TestArrivedBufsShowNothingElse(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, node.Config{})
		me := w.real(p.Self())
		lt.SoilPool()
		sizes := []int{1, 256, 257, 1000, 1001, 9000, 70_000, 5} // most share a frame
		for _, n := range sizes {
			lt.OK(t, me.SendOwned(filled(n)))
		}
		for _, n := range sizes {
			lt.Only(t, next(t, p).Buf, pattern(n))
		}
	})
}
