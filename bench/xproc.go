package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

const streamFrame = 64 << 10

func crossProcess() []workload {
	return slices.Concat([]workload{{
		name: "xproc-call", about: "Method.Call to a child OS process; gen_server:call to another local node", unit: nanoseconds,
		entries: []entry{
			{name: goxtc, run: onLoop(callChild)},
			{name: otp, erl: "xproc_call"},
		},
		targets: []target{faster(final, goxtc, 1.5, otp)},
	}}, againstKernel())
}

// serveIfChild goes before runChildIfAsked, since a round's children have its environment.
func serveIfChild() { xproc.Main(append(kernelEntries(), counterChild, sinkChild)...) }

var (
	childAdd     = svr.NewMethod[payload, int]("counter.add")
	counterChild = xproc.NewEntry("counter", func(struct{}) proc.Spec { return counterDef(childAdd, false) })
)

func callChild(p *proc.Proc, r *round) error {
	pid, err := counterChild.Spec(struct{}{}, xproc.Config{}).Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	return callCounter(p, r, childAdd, pid)
}

var (
	sinkCount = svr.NewMethod[struct{}, int]("sink.count")
	sinkScan  = svr.NewMethod[xtc.Buf, int]("sink.scan")

	// sinkChild checks and counts a stream of frames, and scans single large ones.
	sinkChild = xproc.NewEntry("sink", func(struct{}) proc.Spec {
		return svr.Def[*counter]{
			Init: func(*proc.Proc) (*counter, error) { return new(counter), nil },
			Routes: []svr.Route[*counter]{
				svr.Handle(sinkCount, func(c *counter, _ context.Context, _ struct{}) (int, error) { return c.total, nil }),
				svr.Handle(sinkScan, func(_ *counter, _ context.Context, b xtc.Buf) (int, error) {
					defer b.Release()
					return scan(b.Bytes()), nil
				}),
			},
			Info: func(c *counter, _ *proc.Proc, m proc.Msg) error {
				defer m.Release()
				c.total++
				return checkEnds(m.Bytes(), c.total)
			},
		}
	})
)

func stampEnds(frame []byte, count int) {
	setCount(frame, count)
	setCount(frame[streamFrame-8:], count)
}

func checkEnds(frame []byte, count int) error {
	return check("frame", getCount(frame)+getCount(frame[streamFrame-8:]), 2*count)
}

func streamToChild(p *proc.Proc, r *round) error {
	pid, err := sinkChild.Spec(struct{}{}, xproc.Config{}).Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	r.start()
	for i := range r.n {
		b := xtc.AllocUncleared(streamFrame) // the peer reuses one frame, and clears nothing either
		stampEnds(b.Bytes(), i+1)
		if err := proc.SendWait(p, pid, proc.Msg{Buf: b}); err != nil {
			return err
		}
	}
	total, err := sinkCount.Call(p, pid, struct{}{})
	if err != nil {
		return err
	}
	r.stop(r.n)
	return check("count", total, r.n)
}

const cacheLine = 64

// filled returns a payload with every cache line written, for which scan gives len/cacheLine*v.
func filled(size int, v byte) xtc.Buf {
	b := xtc.AllocUncleared(size) // every contender gets its payload here
	for data, i := b.Bytes(), 0; i < size; i += cacheLine {
		data[i] = v
	}
	return b
}

func scan(data []byte) (sum int) {
	for i := 0; i < len(data); i += cacheLine {
		sum += int(data[i])
	}
	return sum
}

// scanAll times r.n payloads, each of which hand takes to a child for its scan.
func scanAll(r *round, size int, hand func(xtc.Buf) (int, error)) error {
	for i := -2; i < r.n; i++ {
		if i == 0 { // the first two have faulted the memory in
			r.start()
		}
		sum, err := hand(filled(size, byte(i)))
		if err != nil {
			return err
		}
		if err := check("sum", sum, size/cacheLine*int(byte(i))); err != nil {
			return err
		}
	}
	r.stop(r.n)
	return nil
}

func scanInChild(size int) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		pid, err := sinkChild.Spec(struct{}{}, xproc.Config{}).Start(p, proc.WithLink())
		if err != nil {
			return err
		}
		return scanAll(r, size, func(b xtc.Buf) (int, error) { return sinkScan.Call(p, pid, b) })
	})
}

func framesWorkload() workload {
	return workload{
		name: "xproc-frames", about: "a 64 KiB frame in a stream to a child OS process", unit: nanoseconds, size: 20_000,
		entries: []entry{{name: goxtc, run: onLoop(streamToChild)}},
	}
}

func largeWorkload(size int) workload {
	return workload{
		name: fmt.Sprintf("xproc-large-%dK", size>>10), about: "a payload that the parent writes, and a child reads and answers",
		unit: nanoseconds, size: min(2000, 256<<20/size),
		entries: []entry{{name: goxtc, run: scanInChild(size)}},
	}
}
