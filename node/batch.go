package node

import (
	"context"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/loss"
)

const (
	// Bytes up to packLimit are packed with their header, since the kernel spends
	// longer on a piece than it takes to copy them. Others go from where they are.
	packLimit = buf.MaxInline

	// Records share a frame up to frameGoal. A payload keeps all of its frame alive.
	frameGoal = 64 << 10

	// A batch that has grown beyond this is not kept for the next.
	keptBatch = 256 << 10
)

// A batch is records that are ready to be written.
type batch struct {
	packed  []byte
	cuts    []cut
	frame   int // the size so far of the last frame
	size    int
	records int
	mail    loss.Counts // the messages and casts among them
}

// A cut is a place in packed at which a piece is inserted, or else a frame ends.
type cut struct {
	at    int
	piece []byte
	owner buf.Buf // released once piece has been written
}

// add appends r and returns its size, unless that is over limit. It consumes owner,
// which holds r's body, if it adds r. The value must not change afterwards.
func (b *batch) add(e ends, r *record, owner buf.Buf, limit int) (size int, ok bool) {
	start := len(b.packed)
	if r.origin.id != 0 {
		b.packed = e.appendHead(b.packed, r.origin.record())
	}
	b.packed = e.appendHead(b.packed, r)
	if size = len(b.packed) - start + len(r.value) + len(r.body); size > limit {
		b.packed = b.packed[:start]
		return size, false
	}
	if b.frame > 0 && b.frame+size > frameGoal {
		b.cuts, b.frame = append(b.cuts, cut{at: start}), 0
	}
	b.insert(r.value, buf.Buf{})
	b.insert(r.body, owner)
	b.frame += size
	b.size += size
	b.records++
	return size, true
}

func (b *batch) insert(piece []byte, owner buf.Buf) {
	if len(piece) > packLimit {
		b.cuts = append(b.cuts, cut{len(b.packed), piece, owner})
		return
	}
	b.packed = append(b.packed, piece...)
	owner.Release()
}

// write sends b's frames. The slice is scratch space, which it returns.
func (b *batch) write(c Conn, pieces [][]byte) ([][]byte, error) {
	from, released := 0, 0
	for i := 0; i <= len(b.cuts); i++ {
		next := cut{at: len(b.packed)}
		if i < len(b.cuts) {
			next = b.cuts[i]
		}
		if next.at > from {
			pieces, from = append(pieces, b.packed[from:next.at]), next.at
		}
		if next.piece != nil {
			pieces = append(pieces, next.piece)
			continue
		}
		err := c.SendFramev(context.Background(), pieces...)
		clear(pieces)
		if pieces = pieces[:0]; err != nil {
			return pieces, err
		}
		for ; released < i; released++ { // now, while the producer can still reuse them warm
			b.cuts[released].owner.Release()
		}
	}
	return pieces, nil
}

// reset releases what b holds, and empties it.
func (b *batch) reset() {
	for _, c := range b.cuts {
		c.owner.Release()
	}
	clear(b.cuts)
	if cap(b.packed) > keptBatch {
		*b = batch{}
	} else {
		*b = batch{packed: b.packed[:0], cuts: b.cuts[:0], mail: b.mail[:0]}
	}
}
