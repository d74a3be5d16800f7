package sim

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/simnet"
)

// WithNetLatency makes each dial, write and close on the simulated network take a
// virtual time of up to longest to arrive. A stream keeps its order.
func WithNetLatency(longest time.Duration) Option {
	return func(c *config) {
		c.require(longest >= 0, "WithNetLatency needs no negative time")
		c.netFaults.MaxLatency = longest
	}
}

// WithNetShortIO cuts each read and write of a connection short with probability
// rate. Such a read returns only some of the bytes that have arrived. Such a write
// sends the rest apart, after others may have run.
func WithNetShortIO(rate float64) Option {
	return func(c *config) { c.netFaults.ShortRate = c.rate("WithNetShortIO", rate) }
}

// WithNetResets resets a connection before each read and write with probability rate.
// The bytes that are under way are lost.
func WithNetResets(rate float64) Option {
	return func(c *config) { c.netFaults.ResetRate = c.rate("WithNetResets", rate) }
}

// WithNetPartitions cuts off the listener that a dial or a write involves, as
// [Partition] does, with probability rate and for a virtual time of up to longest.
func WithNetPartitions(rate float64, longest time.Duration) Option {
	return func(c *config) {
		c.require(isRate(rate) && longest >= 0, "WithNetPartitions needs a rate from 0 to 1 and no negative time")
		c.netFaults.PartitionRate, c.netFaults.MaxPartition = rate, longest
	}
}

// Partition cuts addr off until [Heal]; [Calm] does not end that. The address is a
// listener's, or one that clients dial. Connections to it carry nothing either way,
// and lose nothing. Dials wait, and time out after 127 s. It panics outside a simulation.
func Partition(ctx context.Context, addr string) {
	w := mustWorld(ctx)
	w.SimEnter("partition "+addr, nil)
	w.net.SetCut(addr, true)
}

// Heal ends the partition of addr, if there is one. It panics outside a simulation.
func Heal(ctx context.Context, addr string) {
	w := mustWorld(ctx)
	w.SimEnter("heal "+addr, nil)
	w.net.SetCut(addr, false)
}

// Network is how simnet.Of finds the run's network.
func (w *world) Network() *simnet.Network { return w.net }
