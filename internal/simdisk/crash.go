package simdisk

import (
	"fmt"
	"maps"
	"slices"
)

// Crash cuts the power and restores it. Open files and operations under way fail from
// now on, and the faults decide what remains of the unsynced changes.
func (d *Disk) Crash() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.boots++
	kept := 0
	for kept < len(d.journal) && !d.chance("disk loss", d.faults.LossRate) {
		kept++
	}
	if lost := len(d.journal) - kept; lost > 0 {
		d.note(fmt.Sprintf("lose the last %d changes of names", lost))
	}
	d.commit(kept)
	d.journal, d.names, d.used = nil, maps.Clone(d.durable), 0
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		n := d.names[name]
		for _, c := range n.unsynced {
			n.durable = d.applyAfterCrash(name, c, n.durable)
		}
		n.data, n.unsynced, n.refs = slices.Clone(n.durable), nil, 1
		d.used += int64(len(n.data))
	}
}

// applyAfterCrash applies to a file's contents what the crash leaves of c.
func (d *Disk) applyAfterCrash(name string, c change, to []byte) []byte {
	const tears = "disk tears"
	if c.safe {
		return c.apply(to)
	}
	if d.chance("disk loss", d.faults.LossRate) {
		d.note(fmt.Sprintf("lose the change to %s at %d", name, c.off))
		return to
	}
	if c.truncate || !d.chance(tears, d.faults.TearRate) {
		return c.apply(to)
	}
	d.note(fmt.Sprintf("tear the write to %s at %d", name, c.off))
	for len(c.data) > 0 {
		n := min(len(c.data), int(Sector-c.off%Sector))
		if d.chance(tears, 0.5) {
			to = change{off: c.off, data: c.data[:n]}.apply(to)
		}
		c.off, c.data = c.off+int64(n), c.data[n:]
	}
	return to
}
