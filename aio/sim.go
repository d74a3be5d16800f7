package aio

import "github.com/goxtc/goxtc/internal/simdisk"

func (f *File) openSim(disk *simdisk.Disk, flag int, c *config) error {
	if c.direct {
		f.align = alignedTo(simdisk.Sector, simdisk.Sector)
	}
	file, err := disk.Open(f.name, flag, f.align.Length)
	if err == nil && c.lock && !file.Lock() {
		_ = file.Close() // cannot fail
		return ErrLocked
	}
	f.store, f.backend, f.engine = file, Sim, simEngine{file}
	return err
}

// A simEngine gives each request a goroutine, which the simulation orders by its seed.
type simEngine struct{ file *simdisk.File }

func (e simEngine) submit(r *request) {
	mark := e.file.Mark() // a sync owes nothing to writes that end after it began
	go r.File.loop.SimGo(func() {
		if r.Op.isSync() {
			r.advance(0, e.file.Sync(mark))
		} else {
			r.advance(r.transfer())
		}
	})()
}
