package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// maxTries stops a chunk that crashes every child from being sent for ever.
const maxTries = 3

type job struct {
	workers, chunk int
	kill           bool

	in       *io.SectionReader
	progress io.Writer
}

// startPool returns the workers' names, which follow their restarts.
func (j job) startPool(p *proc.Proc) (names []proc.Addr, err error) {
	var tree sup.Tree
	for i := range j.workers {
		name := fmt.Sprint("compressor-", i)
		tree.Children = append(tree.Children, sup.Child{Name: name, Spec: compressor.Spec(gzip.DefaultCompression, xproc.Config{})})
		names = append(names, proc.Named(p.Loop(), name))
	}
	_, err = tree.Start(p, proc.WithLink())
	return names, err
}

// compress keeps two chunks for each worker under way, and writes the results in order.
func (j job) compress(p *proc.Proc, out io.Writer) error {
	names, err := j.startPool(p)
	if err != nil {
		return err
	}
	victim, err := osPID.Call(p, names[0], struct{}{})
	if err != nil {
		return err
	}
	pool := svr.NewPool(names...).LeastLoaded()
	chunks := max(1, int((j.in.Size()+int64(j.chunk)-1)/int64(j.chunk)))
	window := make([]svr.Future[xtc.Buf], 2*j.workers)
	send := func(i int) error {
		off := int64(i) * int64(j.chunk)
		b := xtc.AllocUncleared(int(min(int64(j.chunk), j.in.Size()-off)))
		if n, err := j.in.ReadAt(b.Bytes(), off); n < b.Len() {
			b.Release()
			return fmt.Errorf("reading chunk %d: %w", i, err)
		}
		window[i%len(window)] = compress.Go(p, pool, b)
		return nil
	}

	defer fmt.Fprintln(j.progress)
	sent, repeated := 0, 0
	for i := range chunks {
		for ; sent < min(chunks, i+len(window)); sent++ {
			if err := send(sent); err != nil {
				return err
			}
		}
		if j.kill && i == chunks/2 {
			fmt.Fprintf(j.progress, "\nkilling child %d\n", victim)
			if err := kill(victim); err != nil {
				return err
			}
		}
		// A call that had not started goes to another child by itself. One that may have is
		// never sent again, but compressing twice does no harm.
		b, err := window[i%len(window)].Wait(p)
		for try := 1; errors.Is(err, xtc.ErrNoProc) && try < maxTries; try++ {
			if repeated++; send(i) == nil {
				b, err = window[i%len(window)].Wait(p)
			}
		}
		if err != nil {
			return fmt.Errorf("chunk %d: %w", i, err)
		}
		_, err = out.Write(b.Bytes())
		if b.Release(); err != nil {
			return err
		}
		fmt.Fprintf(j.progress, "\r%3d%%  %d of %d chunks, %d sent again", 100*(i+1)/chunks, i+1, chunks, repeated)
	}
	return nil
}

func kill(pid int) error {
	child, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	return errors.Join(child.Kill(), child.Release())
}

// verify checks that out expands to in.
func verify(in io.Reader, out io.ReadSeeker, progress io.Writer) error {
	packed, err := out.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = out.Seek(0, io.SeekStart)
	}
	if err != nil {
		return err
	}
	z, err := gzip.NewReader(out)
	if err != nil {
		return err
	}
	want, got := sha256.New(), sha256.New()
	size, inErr := io.Copy(want, in)
	_, outErr := io.Copy(got, z)
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		return errors.New("the output does not expand to the input")
	}
	_, err = fmt.Fprintf(progress, "verified: %d bytes in %d, sha256 %x\n", size, packed, want.Sum(nil))
	return err
}
