package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/uring"
	"github.com/goxtc/goxtc/proc"
)

const (
	fio = "fio"

	blockSize  = 4096
	fileDepth  = 32
	fileBlocks = 16384 // at most
)

// The file lies in the temporary directory, so TMPDIR chooses the disk. The entries
// that need io_uring or fio are left out where those are missing.
func files() []workload {
	if runtime.GOOS != "linux" {
		return nil
	}
	w := workload{
		name: "files", about: "a random direct read of 4 KiB, with 32 in flight", unit: nanoseconds,
		size: 32_000,
		entries: []entry{
			{name: goxtc, run: onFile(filesAio())},
			{name: goxtc + " pool", run: onFile(filesAio(aio.WithBackend(aio.Pool)))},
			{name: channels, run: onFile(filesReadAt)},
		},
	}
	ring, err := uring.New(uring.Config{Entries: 1})
	if err != nil {
		return []workload{w}
	}
	ring.Close()
	w.entries = append(w.entries, entry{
		name: goxtc + " registered", run: onFile(filesAio(aio.WithRegisteredBuffers(fileDepth, blockSize))),
	})
	if _, err := exec.LookPath(fio); err == nil {
		w.entries = append(w.entries, entry{name: fio, run: onFile(filesFio)})
		w.targets = []target{faster(final, goxtc, 0.8, fio)}
	}
	return []workload{w}
}

// A blockFile has blocks that each begin with their offset.
type blockFile struct {
	name   string
	blocks int
}

func (f blockFile) pick() int64 { return int64(rand.IntN(f.blocks)) * blockSize }

func checkBlock(b []byte, off int64) error { return check("block", getCount(b), int(off)) }

// onFile makes an entry of run, which gets a new file that is all on the disk.
func onFile(run func(blockFile, *round) error) func(*round) error {
	return func(r *round) error {
		file, err := os.CreateTemp("", "xtcbench")
		if err != nil {
			return err
		}
		defer os.Remove(file.Name())
		f := blockFile{file.Name(), min(max(r.n, fileDepth), fileBlocks)}
		data := make([]byte, f.blocks*blockSize)
		for off := 0; off < len(data); off += blockSize {
			binary.LittleEndian.PutUint64(data[off:], uint64(off))
		}
		_, err = file.Write(data)
		if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
		return run(f, r)
	}
}

func filesAio(opts ...aio.Option) func(blockFile, *round) error {
	return func(file blockFile, r *round) error {
		return onLoop(func(p *proc.Proc, r *round) error {
			f, err := aio.Open(p, file.name, os.O_RDONLY, 0, append(opts, aio.WithDirect())...)
			if err != nil {
				return err
			}
			defer f.Close()
			return readBlocks(p, f, file, r)
		})(r)
	}
}

func readBlocks(p *proc.Proc, f *aio.File, file blockFile, r *round) error {
	r.start()
	for range min(fileDepth, r.n) {
		if err := f.StartRead(p, f.Alloc(blockSize), file.pick(), 0); err != nil {
			return err
		}
	}
	for left := r.n; left > 0; left-- {
		m, err := p.Recv()
		if err != nil {
			return err
		}
		c := m.Value.(aio.Completion)
		if err := errors.Join(c.Err, checkBlock(c.Buf.Bytes(), c.Offset)); err != nil {
			return err
		}
		if left <= fileDepth {
			c.Release()
		} else if err := f.StartRead(p, c.Buf, file.pick(), 0); err != nil {
			return err
		}
	}
	r.stop(r.n)
	return nil
}

func filesReadAt(file blockFile, r *round) error {
	f, err := os.OpenFile(file.name, os.O_RDONLY|openDirect, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	each, errs := max(1, r.n/fileDepth), make([]error, fileDepth)
	memory := make([]byte, fileDepth*blockSize) // so large that it begins on a page
	var wg sync.WaitGroup
	r.start()
	for i := range fileDepth {
		wg.Go(func() {
			b := memory[i*blockSize:][:blockSize]
			for range each {
				off := file.pick()
				_, err := f.ReadAt(b, off)
				if err = errors.Join(err, checkBlock(b, off)); err != nil {
					errs[i] = err
					return
				}
			}
		})
	}
	wg.Wait()
	r.stop(each * fileDepth)
	return errors.Join(errs...)
}

// filesFio takes fio's own figure, which leaves its start out.
func filesFio(file blockFile, r *round) error {
	cmd := exec.Command(fio, "--name=files", "--filename="+file.name, "--readonly", "--output-format=json",
		"--ioengine=io_uring", "--direct=1", "--rw=randread", "--norandommap", "--gtod_reduce=1",
		fmt.Sprint("--bs=", blockSize), fmt.Sprint("--iodepth=", fileDepth), fmt.Sprint("--io_size=", int64(r.n)*blockSize))
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("fio: %w\n%s", err, out)
	}
	var report struct {
		Jobs [1]struct {
			Read struct {
				IOPS  float64
				Total int `json:"total_ios"`
			}
		}
	}
	if err := json.Unmarshal(out, &report); err != nil {
		return fmt.Errorf("fio: %w\n%s", err, out)
	}
	read := report.Jobs[0].Read
	r.value = 1e9 / read.IOPS
	return check("number of reads", read.Total, r.n)
}
