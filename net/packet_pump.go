package xnet

import (
	"context"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// pumpBlocks bounds the blocks that a pump reads into. It starts with one, and
// adds another whenever a read fills them all.
const pumpBlocks = 16

// Datagram is the Msg.Value of a datagram from [PacketConn.Pump].
type Datagram struct {
	Conn *PacketConn
	From netip.AddrPort
	_    struct{}
}

// PacketClosed is the last message of [PacketConn.Pump], as Msg.Value. It needs
// no mailbox room.
type PacketClosed struct {
	Conn *PacketConn
	Err  error // xtc.ErrClosed, or why the socket cannot be read
	_    struct{}
}

// Pump moves each datagram, whole, to a process as Msg{Buf: payload, Value:
// [Datagram]}. When c is closed or fails, it sends one [PacketClosed].
//
// The pump stops reading while window datagrams wait unreceived, or 4 MiB of them, and the
// kernel then drops those that overflow its buffer. They do not count against the
// mailbox's limits. A payload under 32 KiB is copied to a Buf of its own size,
// so that it does not keep a 64 KiB block alive.
//
// The pump also ends, with no PacketClosed, when the process exits or stop is
// called; c stays open. Nothing is delivered once stop has returned, and the next
// pump or receive carries on with the first datagram that was not. A socket has
// one pump at a time. A process of another node gives [xtc.ErrInvalid].
func (c *PacketConn) Pump(to proc.PID, window int) (stop func(), err error) {
	c.cfg.simEnter("pump datagrams")
	if err := checkPump(to, window); err != nil {
		return nil, err
	}
	pm := &packetPump{c: c, to: core.PID(to).Proc(), window: int64(window)}
	pm.mu.Lock()
	defer pm.mu.Unlock()
	if err := pm.attach(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := core.NewWaiter(ctx, pm.to.Loop()) // never closed, as in pump.startReadLoop
	pm.readLoop = readLoop{cancel: cancel, credit: w.Waker()}
	go pm.to.Loop().SimGo(func() { pm.halt(pm.run(ctx, &w)) })()
	return func() {
		c.cfg.simEnter("stop a pump")
		pm.halt(nil)
	}, nil
}

// A packetPump is a goroutine that moves datagrams, and its process's resource.
type packetPump struct {
	readLoop
	c       *PacketConn
	to      *core.Proc
	window  int64
	waiting atomic.Int64 // delivered and not yet received
	held    atomic.Int64 // their bytes

	// The goroutine's.
	blocks []xtc.Buf
	batch  []Packet // over the blocks
	last   *packetSource

	mu   sync.Mutex // held while delivering, and never while blocked
	done bool
}

type heldPacket struct {
	data xtc.Buf
	from netip.AddrPort
}

func (pm *packetPump) attach() error {
	c := pm.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	if c.pump != nil {
		return errs.Invalidf("xnet: the socket is already being pumped")
	}
	if pm.to == nil || !pm.to.Attach(pm) {
		return fmt.Errorf("xnet: pump: %w", xtc.ErrNoProc)
	}
	c.pump = pm
	c.wakeWaiters(inbound)
	return nil
}

// run reads and delivers until the socket or the pump ends.
func (pm *packetPump) run(ctx context.Context, w *core.Waiter) error {
	c := pm.c
	if err := c.lock(ctx, inbound, pm); err != nil {
		return err
	}
	defer c.unlock(inbound)
	defer func() {
		for _, b := range pm.blocks {
			b.Release()
		}
	}()
	pm.grow()
	for {
		var err error
		switch room := pm.window - pm.waiting.Load(); {
		case room <= 0 || pm.held.Load() >= defaultPumpBytes:
			err = w.Park("room in the pump's window")
		case len(c.held) == 0:
			err = pm.read(ctx, int(min(room, int64(len(pm.batch)))))
			pm.to.SimYield()
		case !pm.deliver(int(min(room, int64(len(c.held))))):
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (pm *packetPump) grow() {
	b := xtc.AllocUncleared(anyDatagram)
	pm.blocks, pm.batch = append(pm.blocks, b), append(pm.batch, Packet{Data: b.Bytes()})
}

// read adds up to limit datagrams to those that the socket holds.
func (pm *packetPump) read(ctx context.Context, limit int) error {
	c := pm.c
	n, err := c.recvSome(ctx, pm.batch[:limit])
	for i, p := range pm.batch[:n] {
		h := heldPacket{from: p.Addr}
		switch {
		case p.Truncated: // only an IPv6 jumbogram can be
			err = errTruncated
			continue
		case p.N < anyDatagram/2:
			h.data = xtc.Clone(p.Data[:p.N])
		default:
			h.data, pm.blocks[i] = pm.blocks[i].Slice(0, p.N), xtc.AllocUncleared(anyDatagram)
			pm.batch[i].Data = pm.blocks[i].Bytes()
		}
		c.held = append(c.held, h)
	}
	if c.raw != nil && n == len(pm.batch) && n < pumpBlocks {
		pm.grow()
	}
	return err
}

// deliver posts the first n held datagrams, and reports whether the pump goes on.
func (pm *packetPump) deliver(n int) bool {
	pm.mu.Lock()
	defer pm.mu.Unlock()
	c, sent := pm.c, 0
	for ; sent < n && !pm.done; sent++ {
		h := c.held[sent]
		// Rounded up as the pool may have, which also lets most datagrams share a packetSource.
		size := int64(1) << bits.Len(uint(max(h.data.Len(), tinyFrame)-1))
		if pm.last == nil || pm.last.addr != h.from || pm.last.size != size {
			pm.last = &packetSource{pm: pm, addr: h.from, size: size, value: Datagram{Conn: c, From: h.from}}
		}
		pm.held.Add(size)
		pm.waiting.Add(1)
		if pm.to.Post(nil, buf.Buf(h.data), pm.last) != nil {
			break
		}
	}
	c.held = slices.Delete(c.held, 0, sent)
	return sent == n
}

// Release is called when the process exits.
func (pm *packetPump) Release(*core.Proc) { pm.halt(nil) }

// halt ends the pump, and sends PacketClosed unless reason is nil.
func (pm *packetPump) halt(reason error) {
	pm.mu.Lock()
	defer pm.mu.Unlock()
	if pm.done {
		return
	}
	pm.done = true
	pm.cancel()
	pm.to.Detach(pm)
	c := pm.c
	c.mu.Lock()
	c.pump = nil
	c.wakeWaiters(inbound)
	c.mu.Unlock()
	if reason != nil {
		pm.to.Signal(nil, PacketClosed{Conn: c, Err: reason})
	}
}

// A packetSource is the core.TrackedMsg of a run of datagrams of like size from one address.
type packetSource struct {
	pm    *packetPump
	addr  netip.AddrPort
	size  int64 // what each counts against the window
	value any   // the Datagram, boxed once
}

func (s *packetSource) Peek() (any, bool) { return s.value, true }

func (s *packetSource) Take() (any, bool) {
	s.Drop()
	return s.value, true
}

func (s *packetSource) Drop() {
	room := defaultPumpBytes - s.pm.held.Add(-s.size)
	if s.pm.waiting.Add(-1) == s.pm.window-1 || room > 0 && room <= s.size {
		s.pm.credit.Wake()
	}
}
