package xnet

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// full says whether the window is, by count or by bytes.
func (pm *pump) full() bool {
	return pm.waiting.Load() >= pm.window || int(pm.held.Load()) >= pm.c.cfg.pumpBytes
}

// track counts a frame's memory against the window, and returns the message that gives it
// back. The first piece that is cut from a block pays for the block. The caller is the reader.
func (pm *pump) track(frame xtc.Buf) core.TrackedMsg {
	size := frame.Len()
	if size <= tinyFrame && !pm.raw {
		return pm
	}
	if d := &pm.c.dec; d.newBlock {
		size, d.newBlock = max(size, blockSize), false
	}
	p := trackedFrames.Get().(*trackedFrame)
	p.pm, p.size = pm, int32(min(size, pm.c.cfg.pumpBytes)) // so that the sum cannot overflow
	pm.held.Add(p.size)
	return p
}

// Peek, Take and Drop make the pump itself the core.TrackedMsg of each tiny frame.
func (pm *pump) Peek() (any, bool) { return pm.c, true }

func (pm *pump) Take() (any, bool) {
	pm.credit(pm.to.Context(), 0)
	return pm.c, true
}

func (pm *pump) Drop() { pm.credit(context.Background(), 0) }

// A trackedFrame is the core.TrackedMsg of any other frame.
type trackedFrame struct {
	pm   *pump
	size int32
}

var trackedFrames = sync.Pool{New: func() any { return new(trackedFrame) }}

func (p *trackedFrame) Peek() (any, bool) { return p.pm.Peek() }

func (p *trackedFrame) Take() (any, bool) {
	c := p.pm.c
	p.finish(p.pm.to.Context())
	return c, true
}

func (p *trackedFrame) Drop() { p.finish(context.Background()) }

func (p *trackedFrame) finish(ctx context.Context) {
	p.pm.credit(ctx, p.size)
	p.pm = nil
	trackedFrames.Put(p)
}

// credit takes a frame out of the window, and resumes the pump if that may have opened it.
func (pm *pump) credit(ctx context.Context, size int32) {
	opened := false
	if size > 0 {
		room := int32(pm.c.cfg.pumpBytes) - pm.held.Add(-size)
		opened = room > 0 && room <= size
	}
	waiting := pm.waiting.Add(-1)
	if waiting == 0 {
		pm.c.mailboxDrained()
	}
	switch {
	case !opened && waiting != pm.window-1:
	case pm.readLoop == nil:
		pm.schedule(ctx, 0)
	default:
		pm.readLoop.credit.Wake()
	}
}
