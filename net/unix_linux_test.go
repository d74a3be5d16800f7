package xnet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/xtc"
)

// passable returns n memfds, and fails the test if it ends with a copy of one open.
func passable(t *testing.T, n int) (files []*os.File) {
	t.Cleanup(func() { wantMemfds(t, 0) })
	for range n {
		fd, err := unix.MemfdCreate("passed", unix.MFD_CLOEXEC)
		check(t, err)
		f := os.NewFile(uintptr(fd), "passed")
		t.Cleanup(func() { f.Close() })
		files = append(files, f)
	}
	return files
}

func wantMemfds(t *testing.T, want int) {
	t.Helper()
	links, err := filepath.Glob("/proc/self/fd/*")
	check(t, err)
	links = slices.DeleteFunc(links, func(link string) bool {
		to, _ := os.Readlink(link)
		return !strings.HasPrefix(to, "/memfd:passed")
	})
	if len(links) != want {
		t.Fatalf("%d descriptors are open, want %d", len(links), want)
	}
}

func wantFDs(t *testing.T, c *Conn, payload []byte, want ...*os.File) {
	t.Helper()
	b, files, err := c.RecvFrameFDs(t.Context())
	check(t, err)
	defer b.Release()
	if !bytes.Equal(b.Bytes(), payload) || len(files) != len(want) {
		t.Fatalf("got %d bytes and %d files, want %d and %d", b.Len(), len(files), len(payload), len(want))
	}
	for i, f := range files {
		got, _ := f.Stat()
		sent, _ := want[i].Stat()
		flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFD, 0)
		if err != nil || !os.SameFile(got, sent) || flags&unix.FD_CLOEXEC == 0 {
			t.Fatalf("file %d is another, or not close-on-exec: %v", i, err)
		}
		check(t, f.Close())
	}
}

func TestDescriptorsStayWithTheirFrames(t *testing.T) {
	files := passable(t, 4)
	a, b := pair(t, "unix", WithMaxFDs(4))
	rnd := rand.New(rand.NewPCG(1, 2))
	for round := range 40 {
		type frame struct {
			payload []byte
			files   []*os.File
		}
		frames, sizes := make([]frame, 8), []int{0, 1, 300, 5000, 9000, blockSize - prefixLen, 1 << 19}
		ahead := round%4 != 0 // all is sent before any is read
		if ahead {
			sizes = sizes[:6]
		}
		for i := range frames {
			frames[i] = frame{noise(sizes[rnd.IntN(len(sizes))]), files[min(rnd.IntN(8), 4):]}
		}
		sent := async(func() (err error) {
			for i := 0; i < len(frames) && err == nil; i++ {
				if f := frames[i]; len(f.files) == 0 {
					err = a.SendFrameOwned(t.Context(), xtc.Clone(f.payload))
				} else {
					err = a.SendFrameFDs(t.Context(), f.payload, f.files...)
				}
			}
			return err
		})
		if ahead {
			check(t, <-sent)
		}
		for _, f := range frames {
			if rnd.IntN(4) == 0 {
				wantFrame(t, b, f.payload)
			} else {
				wantFDs(t, b, f.payload, f.files...)
			}
		}
		if !ahead {
			check(t, <-sent)
		}
		wantMemfds(t, len(files))
	}
}

func TestDescriptorLimits(t *testing.T) {
	f := passable(t, 1)
	a, b := pair(t, "unix", WithMaxFDs(2))
	for _, n := range []int{3, 253} { // the kernel truncates the second
		check(t, a.SendFrameFDs(t.Context(), []byte("many"), slices.Repeat(f, n)...))
		check(t, a.SendFrameFDs(t.Context(), []byte("one"), f...))
		frame, files, err := b.RecvFrameFDs(t.Context())
		if wantErr(t, err, xtc.ErrLimit); string(frame.Bytes()) != "many" || files != nil {
			t.Fatalf("got %q and %v", frame.Bytes(), files)
		}
		frame.Release()
		wantFDs(t, b, []byte("one"), f...)
	}
	wantErr(t, a.SendFrameFDs(t.Context(), nil, slices.Repeat(f, 254)...), xtc.ErrLimit)
	wantErr(t, a.SendFrameFDs(t.Context(), nil, nil), xtc.ErrInvalid)
	wantErr(t, a.SendFrameFDs(t.Context(), make([]byte, defaultMaxFrame+1), f...), xtc.ErrTooLarge)
	check(t, f[0].Close())
	wantErr(t, a.SendFrameFDs(t.Context(), nil, f...), os.ErrClosed)
	_, err := b.Pump(newInbox(t).pid, 1)
	wantErr(t, err, xtc.ErrInvalid)
	check(t, a.SendFrameFDs(t.Context(), []byte("none")))
	wantFDs(t, b, []byte("none"))

	f = passable(t, 1)
	a, b = pair(t, "unix", WithMaxFDs(253))
	check(t, a.SendFrameFDs(t.Context(), nil, slices.Repeat(f, 253)...))
	wantFDs(t, b, nil, slices.Repeat(f, 253)...)
}

func TestUnaskedDescriptorsAreClosed(t *testing.T) {
	f := passable(t, 1)
	a, b := pair(t, "unix")
	for range 3 {
		check(t, a.SendFrameFDs(t.Context(), []byte("x"), f...))
	}
	_, _, err := b.RecvFrameFDs(t.Context())
	wantErr(t, err, xtc.ErrInvalid)
	wantFrame(t, b, []byte("x"))
	in := newInbox(t)
	_, err = b.Pump(in.pid, 8)
	check(t, err)
	in.wantFrame(t, b, []byte("x"))
	in.wantFrame(t, b, []byte("x"))
	wantMemfds(t, 1)
}

func TestUnclaimedDescriptorsAreClosed(t *testing.T) {
	f := passable(t, 1)
	a, b := pair(t, "unix", WithMaxFDs(2))
	piece := func(data []byte) {
		_, _, err := a.nc.(*net.UnixConn).WriteMsgUnix(data, unix.UnixRights(int(f[0].Fd())), nil)
		check(t, err)
	}

	piece([]byte("raw"))
	_, err := io.ReadFull(b, make([]byte, 3))
	check(t, err)
	wantMemfds(t, 1)

	// A frame that comes in pieces keeps its descriptors over a wait, within the limit.
	stream := wire([]byte("slow"))
	piece(stream[:2])
	ctx := soon(t)
	_, _, err = b.RecvFrameFDs(ctx)
	wantErr(t, err, ctx.Err())
	piece(stream[2:])
	wantFDs(t, b, []byte("slow"), f[0], f[0])
	for i := range stream {
		piece(stream[i : i+1])
	}
	frame, _, err := b.RecvFrameFDs(t.Context())
	frame.Release()
	wantErr(t, err, xtc.ErrLimit)
	wantMemfds(t, 1)

	put(t, a, stream)
	piece(stream[:6])
	wantFDs(t, b, []byte("slow"))
	wantMemfds(t, 2) // read ahead
	check(t, b.Close())
	wantMemfds(t, 1)
}
