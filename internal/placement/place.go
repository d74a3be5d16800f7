package placement

import (
	"context"
	"hash/fnv"
	"iter"
	"math/bits"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
)

// Shards is the number of shards of each kind. It is part of the format in etcd.
const Shards = 1024

// ShardOf returns the shard of a key.
func ShardOf(key string) int {
	h := fnv.New64a()
	h.Write([]byte(key))
	return int(Mix(h.Sum64()) % Shards)
}

// Mix is SplitMix64's finaliser: a permutation that spreads each bit over all the others.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A Set is some of a kind's shards.
type Set [Shards / 64]uint64

// Has reports whether s has a shard.
func (s *Set) Has(shard int) bool { return s[shard/64]>>(shard%64)&1 != 0 }

// Add adds a shard.
func (s *Set) Add(shard int) { s[shard/64] |= 1 << (shard % 64) }

// Remove removes a shard.
func (s *Set) Remove(shard int) { s[shard/64] &^= 1 << (shard % 64) }

// All yields the shards that s had at the call, in order.
func (s *Set) All() iter.Seq[int] {
	words := *s
	return func(yield func(int) bool) {
		for i, w := range words {
			for ; w != 0; w &= w - 1 {
				if !yield(i*64 + bits.TrailingZeros64(w)) {
					return
				}
			}
		}
	}
}

// A Dest is an entity, or a name if Kind is empty.
type Dest struct{ Kind, Key string }

// A Place is a claim as senders know it.
type Place struct {
	Node   uint64
	Serial uint64 // among that node's claims
	Rev    int64
}

// An Outcome is what has become of a request that was sent to a Place.
type Outcome uint8

// The outcomes.
const (
	Taken   Outcome = iota // its server has it, or it has been answered or given up
	Passed                 // the claim will never run its key
	Failed                 // no server will start it
	Unsent                 // the link ended, and no server has seen it
	Unknown                // the link broke, and it may have run
)

// A Sender is told what becomes of a request. After any outcome but Taken the request is the
// Sender's again. Unknown may follow Taken, for a call that has no answer.
type Sender interface{ Settle(o Outcome, err error) }

// Encoded is a request as a [Port] has prepared it.
type Encoded interface{ Size() int }

// A Port is a node.Node as this package uses it.
type Port interface {
	ID() uint64
	Encode(r call.Request) (Encoded, error)
	// Open returns the link to a node, which may still be dialling.
	Open(node uint64) (Link, error)
	// Serve has the requests of other nodes given to t.
	Serve(t *Table)
	// LinkToSelf makes conn, a node.Conn that reads what is written to it, the link to this node.
	LinkToSelf(conn any) error
	// OpenCalls reports whether a call is open on any link, and whether one that this node has routed is.
	OpenCalls() (some, routed bool)
	Export(p *core.Proc) Ref
	Import(r Ref) *core.Proc
}

// A Link is one connection of a [Port].
type Link interface {
	// Send never waits. It encodes r if e is nil. The news that a call has been taken may come late, unless it is urgent.
	Send(to Place, key string, r call.Request, e Encoded, urgent bool, s Sender)
}

// PortOf returns the Port of a *node.Node. Package node, which is above this one, sets it.
var PortOf func(node any) Port

// A Ref is a node.Ref.
type Ref struct{ Node, Serial uint64 }

// A Directory says where destinations are.
type Directory interface {
	// Next returns the oldest claim on d with a revision after the given one. It never waits.
	Next(d Dest, after int64) (Place, bool)
	// Await returns when it is worth asking Next again, within a second or so. An error says
	// that d does not exist.
	Await(ctx context.Context, s Search) error
	// Reach returns the Port by which to reach a node, and its Table too if that is local.
	Reach(node uint64) (Port, *Table)
}

// A Search is a stream's wait for somewhere to send.
type Search struct {
	Dest
	After       int64
	Unreachable Place // the last that was tried, if its link failed
	Tries       int   // so far
}
