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

// weigh counts a frame's memory against the window, and returns the parcel that gives it
// back. The first piece that is cut from a block pays for the block. The caller is the reader.
func (pm *pump) weigh(frame xtc.Buf) core.TrackedMsg {
	size := frame.Len()
	if size <= tinyFrame && !pm.raw {
		return pm
	}
	if d := &pm.c.dec; d.newBlock {
		size, d.newBlock = max(size, blockSize), false
	}
	p := weighedParcels.Get().(*weighedParcel)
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

// A weighedParcel is the core.TrackedMsg of any other frame.
type weighedParcel struct {
	pm   *pump
	size int32
}

var weighedParcels = sync.Pool{New: func() any { return new(weighedParcel) }}

func (p *weighedParcel) Peek() (any, bool) { return p.pm.Peek() }

func (p *weighedParcel) Take() (any, bool) {
	c := p.pm.c
	p.finish(p.pm.to.Context())
	return c, true
}

func (p *weighedParcel) Drop() { p.finish(context.Background()) }

func (p *weighedParcel) finish(ctx context.Context) {
	p.pm.credit(ctx, p.size)
	p.pm = nil
	weighedParcels.Put(p)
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
		pm.c.caughtUp()
	}
	switch {
	case !opened && waiting != pm.window-1:
	case pm.carrier == nil:
		pm.kick(ctx, 0)
	default:
		pm.carrier.credit.Wake()
	}
}
