//go:build xtccheck

package xtc_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file, line+1)
}

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func wantPanic(t *testing.T, want string, f func()) {
	t.Helper()
	if got := panicOf(f); !strings.HasSuffix(got, want) {
		t.Errorf("got panic %q, want one ending in %q", got, want)
	}
}

func TestCheckedPanicSaysWhere(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		sent := xtc.Alloc(10)
		moved := nextLine()
		looptest.OK(t, p.SendOwned(p.Self(), sent))
		m, err := p.Recv()
		looptest.OK(t, err)
		released := nextLine()
		m.Release()
		xtc.Alloc(10).Release() // probably the same memory
		wantPanic(t, "moved at "+moved, func() { sent.Len() })
		wantPanic(t, "released at "+released, func() { m.Buf.Move() })
	})
}

func TestCheckedReleasePoisons(t *testing.T) {
	for _, size := range []int{1, 200, 5000} {
		left, right := xtc.Clone(make([]byte, size)).Split(1)
		stale := left.Bytes()
		left.Release()
		looptest.Equal(t, bytes.Count(right.Bytes(), []byte{0}), size-1)
		right.Release()
		looptest.Equal(t, stale[0], 0xdb)
	}
}

func TestCheckedReuseFindsAStaleWrite(t *testing.T) {
	// A pool may drop a cell, or keep it for another core.
	for range 100 {
		b := xtc.Alloc(100_000)
		stale := b.Bytes()
		released := nextLine()
		b.Release()
		stale[99_999] = 1
		if got := panicOf(func() { xtc.Alloc(100_000) }); strings.HasSuffix(got, "released at "+released) {
			return
		}
	}
	t.Fatal("no panic")
}
