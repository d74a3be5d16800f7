package sim

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/simdisk"
)

// WithDiskLatency makes each operation on the simulated disk take a virtual time of up
// to longest.
func WithDiskLatency(longest time.Duration) Option {
	return func(c *config) {
		c.require(longest >= 0, "WithDiskLatency needs no negative time")
		c.diskFaults.MaxLatency = longest
	}
}

// WithDiskShortIO cuts each read and write of a file short with probability rate.
// Package aio goes on with the rest, so an error, a crash or another operation can
// come between the parts.
func WithDiskShortIO(rate float64) Option {
	return func(c *config) { c.diskFaults.ShortRate = c.rate("WithDiskShortIO", rate) }
}

// WithDiskErrors fails each read, write, truncation and sync with probability rate,
// and with EIO. As on Linux, what a failed sync was to save can still be read, but is
// gone after [CrashDisk] even if a later sync succeeds.
func WithDiskErrors(rate float64) Option {
	return func(c *config) { c.diskFaults.ErrorRate = c.rate("WithDiskErrors", rate) }
}

// WithDiskCapacity limits the sum of the files' sizes. A write takes what fits, and
// fails with ENOSPC. [Calm] does not lift the limit.
func WithDiskCapacity(bytes int64) Option {
	return func(c *config) {
		c.require(bytes >= 0, "WithDiskCapacity needs no negative size")
		c.diskFaults.Limited, c.diskFaults.Capacity = true, bytes
	}
}

// WithDiskLoss makes [CrashDisk] lose each unsynced write and truncation with
// probability rate, whatever their order. So it does with each creation, renaming and
// removal that no sync of a directory has saved, and then with all later ones.
func WithDiskLoss(rate float64) Option {
	return func(c *config) { c.diskFaults.LossRate = c.rate("WithDiskLoss", rate) }
}

// WithDiskTearing makes [CrashDisk] tear each unsynced write with probability rate.
// Each of its sectors, of 512 bytes, is then as likely to be lost as kept.
func WithDiskTearing(rate float64) Option {
	return func(c *config) { c.diskFaults.TearRate = c.rate("WithDiskTearing", rate) }
}

// CrashDisk cuts the disk's power and restores it. Operations in flight fail with EIO,
// as does all further use of the files that are open. Unsynced changes survive, unless
// [WithDiskLoss] or [WithDiskTearing] say otherwise; [Calm] does not end those. It kills
// no process, and panics outside a simulation.
func CrashDisk(ctx context.Context) {
	w := mustWorld(ctx)
	w.SimEnter("crash the disk", nil)
	w.disk.Crash()
}

// Disk is how simdisk.Of finds the run's disk.
func (w *world) Disk() *simdisk.Disk { return w.disk }
