package aio_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// The depth is beyond the pool and both of the ring's queues. Close cuts nothing off.
func TestManyInFlight(t *testing.T) {
	each(t, func(r rig) {
		depth, size := 3000, 64
		if r.backend == aio.Sim {
			depth = 50
		}
		f, want := r.open("f", aio.WithDepth(depth)), noise(1, depth*size)
		for i := range depth {
			ok(r.t, f.StartWrite(r.p, xtc.Clone(want[i*size:][:size]), int64(i*size), uint64(i)))
		}
		extra := xtc.Alloc(1)
		defer extra.Release()
		err := f.StartRead(r.p, extra, 0, 0)
		if err == nil {
			r.t.Fatal("no limit")
		}
		is(r.t, err, xtc.ErrFull)
		looptest.Equal(r.t, extra.Len(), 1)
		ok(r.t, f.Close())
		seen := map[uint64]bool{}
		for range depth {
			c := r.next()
			if c.Err != nil || c.N != size || c.File != f || c.Op != aio.Write || c.Offset != int64(c.Tag)*int64(size) {
				r.t.Fatalf("got %+v", c)
			}
			seen[c.Tag] = true
			c.Release()
		}
		looptest.Equal(r.t, len(seen), depth)
		looptest.Equal(r.t, r.contents("f") == string(want), true)
	})
}

func TestStartedForms(t *testing.T) {
	each(t, func(r rig) {
		f := r.open("f", aio.WithDepth(1))
		then := func(err error, op aio.Op, n int, want error) aio.Completion {
			r.t.Helper()
			ok(r.t, err)
			c := r.next()
			if c.Op != op || c.N != n || c.Err != want || c.Tag != 7 {
				r.t.Fatalf("got %+v", c)
			}
			return c
		}
		v := []xtc.Buf{xtc.Clone([]byte("abc")), {}, xtc.Clone([]byte("de"))}
		c := then(f.StartWritev(r.p, v, 0, 7), aio.Write, 5, nil)
		looptest.Panics(r.t, func() { v[0].Len() })
		then(f.StartSync(r.p, 7), aio.Sync, 0, nil)
		then(f.StartDatasync(r.p, 7), aio.Datasync, 0, nil)
		then(f.StartWrite(r.p, xtc.Buf{}, 0, 7), aio.Write, 0, nil)
		c = then(f.StartReadv(r.p, c.Bufs, 1, 7), aio.Read, 4, io.EOF)
		looptest.Equal(r.t, string(c.Bufs[0].Bytes())+string(c.Bufs[2].Bytes()), "bcdee")

		twice := []xtc.Buf{c.Bufs[0], c.Bufs[0]}
		looptest.Panics(r.t, func() { ok(r.t, f.StartReadv(r.p, twice, 0, 7)) })
		memory := &c.Bufs[0].Bytes()[0]
		ok(r.t, f.StartRead(r.p, c.Bufs[0], 0, 7))
		m, err := r.p.RecvMatch(r.p, func(m proc.Msg) bool {
			m.Value.(aio.Completion).Release() // only borrowed
			return true
		})
		ok(r.t, err)
		got := m.Value.(aio.Completion)
		looptest.Equal(r.t, string(got.Buf.Bytes()), "abc")
		looptest.Equal(r.t, &got.Buf.Bytes()[0], memory)
		got.Release()
		c.Release()
	})
}

func TestSyncsQueue(t *testing.T) {
	each(t, func(r rig) {
		f := r.open("f")
		for range 10 {
			ok(r.t, f.StartDatasync(r.p, 0))
		}
		ok(r.t, f.Close())
		for range 10 {
			ok(r.t, r.next().Err)
		}
	})
}

func TestAFailureReturnsTheBuf(t *testing.T) {
	each(t, func(r rig) {
		r.open("f")
		f, err := r.tryOpen("f", os.O_RDONLY)
		ok(r.t, err)
		ok(r.t, f.StartWrite(r.p, xtc.Clone([]byte("kept")), 0, 0))
		c := r.next()
		defer c.Release()
		if c.Err == nil || c.N != 0 || string(c.Buf.Bytes()) != "kept" {
			r.t.Errorf("got %+v", c)
		}
	})
}

// Were a Buf recycled when its process exits, the scribbling would reach the file.
func TestBufsOutliveTheirProcess(t *testing.T) {
	each(t, func(r rig) {
		const depth, size = 32, 32 << 10
		f, want := r.open("f", aio.WithDepth(depth)), noise(1, depth*size)
		r.wait(looptest.Start(r.t, r.p, proc.Func(func(p *proc.Proc) error {
			for i := range depth {
				ok(r.t, f.StartWrite(p, xtc.Clone(want[i*size:][:size]), int64(i*size), 0))
			}
			return nil
		})))
		// All the room comes back only when every write has ended.
		for room := 0; room < depth; {
			b := xtc.Alloc(size)
			clear(b.Bytes())
			b.Release()
			if f.StartWrite(r.p, xtc.Buf{}, 0, 0) == nil {
				room++
			} else {
				runtime.GC()
				ok(r.t, f.Datasync(r.p))
			}
		}
		looptest.Equal(r.t, r.contents("f") == string(want), true)
	})
}

func TestCompletionDuringADrain(t *testing.T) {
	each(t, func(r rig) {
		f, got := r.open("f"), 0
		r.wait(looptest.Start(r.t, r.p, proc.Func(func(p *proc.Proc) error {
			p.Self().Stop(xtc.ErrShutdown)
			ok(r.t, f.StartWrite(p, xtc.Clone([]byte("last")), 0, 0))
			m, err := p.RecvMatch(context.WithoutCancel(p), nil)
			ok(r.t, err)
			c := m.Value.(aio.Completion)
			got = c.N
			c.Release()
			return nil
		}), proc.WithDrain(true)))
		looptest.Equal(r.t, got, 4)
	})
}

func TestRegisteredBuffers(t *testing.T) {
	each(t, func(r rig) {
		f := r.open("f", aio.WithRegisteredBuffers(2, 4096))
		looptest.Equal(r.t, f.Registered(), f.Backend() == aio.Ring)
		checkBuffers(r, f)
		if !f.Registered() {
			return
		}
		// A buffer returns once both of its halves have.
		held, b := f.Alloc(4096), f.Alloc(4096)
		defer held.Release()
		memory := &b.Bytes()[0]
		left, right := b.Split(100)
		left.Release()
		other := f.Alloc(4096)
		looptest.Equal(r.t, &other.Bytes()[0] != memory, true)
		right.Release()
		other.Release()
		looptest.Equal(r.t, &f.Alloc(4096).Bytes()[0], memory)
	})
}

// checkBuffers uses more Bufs at once than its callers register.
func checkBuffers(r rig, f *aio.File) {
	const n, size = 5, 4096
	for i := range n {
		b := f.Alloc(size)
		copy(b.Bytes(), noise(byte(i), size))
		ok(r.t, f.StartWrite(r.p, b, int64(i*size), 0))
	}
	for range n {
		c := r.next()
		ok(r.t, c.Err)
		c.Release()
	}
	for i := range n {
		ok(r.t, f.StartRead(r.p, f.Alloc(size), int64(i*size), uint64(i)))
	}
	for range n {
		c := r.next()
		ok(r.t, c.Err)
		looptest.Equal(r.t, bytes.Equal(c.Buf.Bytes(), noise(byte(c.Tag), size)), true)
		c.Release()
	}
}

// Neither a short read nor a failed one leaves an earlier owner's bytes in view.
func TestBufsShowNothingElse(t *testing.T) {
	each(t, func(r rig) {
		content := noise(1, 700)
		r.write(r.open("f"), content, 0)
		writeOnly, err := r.tryOpen("f", os.O_WRONLY)
		ok(r.t, err)
		read := func(f *aio.File, want []byte) {
			for _, n := range []int{1000, 1500, 4096, 6000, 70_000, 1000} {
				b := f.Alloc(n)
				size := b.Len()
				ok(r.t, f.StartRead(r.p, b.Slice(0, 0).Slice(0, size), 0, 0))
				c := r.next()
				looptest.Equal(r.t, c.N, len(want))
				looptest.Equal(r.t, c.Buf.Cap(), size)
				seen := bytes.Clone(c.Buf.Bytes())
				copy(c.Buf.Bytes(), bytes.Repeat([]byte{0xee}, size)) // for its next owner
				c.Release()
				looptest.Equal(r.t, bytes.Equal(seen, append(bytes.Clone(want), make([]byte, size-len(want))...)), true)
			}
		}
		looptest.SoilPool()
		read(writeOnly, nil)
		read(r.open("f", aio.WithRegisteredBuffers(1, 8192)), content)
		r.direct("f", func(f *aio.File) { read(f, content) })
	})
}
