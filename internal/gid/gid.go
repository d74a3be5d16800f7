// Package gid answers two questions that the runtime has no quick call for:
// which goroutine is this, and is it locked to its thread?
//
// Each quick way is checked once against the runtime's public behaviour. Where
// the check fails the answer comes from a stack trace: the same, but slow.
package gid

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
)

// header returns a line such as "goroutine 7 [running, locked to thread]:".
func header() []byte {
	b := make([]byte, 128)
	line, _, _ := bytes.Cut(b[:runtime.Stack(b, false)], []byte("\n"))
	return line
}

func tracedID() int64 {
	id, err := strconv.ParseInt(string(bytes.Fields(header())[1]), 10, 64)
	if err != nil {
		panic("xtc: cannot read a goroutine's id: " + err.Error())
	}
	return id
}

// A Lock tells the goroutine that made it whether it is locked to its thread.
type Lock struct{ word *uintptr }

// NewLock returns the calling goroutine's Lock.
func NewLock() Lock {
	if i := lockWord(); i >= 0 {
		return Lock{&getg()[i]}
	}
	return Lock{}
}

// Quick reports whether Held is quick. It is not for the zero Lock.
func (l Lock) Quick() bool { return l.word != nil }

// QuickHeld is Held where that is quick, and otherwise false.
func (l Lock) QuickHeld() bool { return l.word != nil && *l.word != 0 }

// Held reports whether the goroutine is under runtime.LockOSThread.
func (l Lock) Held() bool {
	if l.word != nil {
		return *l.word != 0
	}
	return tracedLock()
}

func tracedLock() bool { return bytes.Contains(header(), []byte("locked to thread")) }

// words is the start of the runtime's goroutine descriptor, which is larger and
// is never moved or freed. It is only read, and only by its own goroutine.
type words [40]uintptr

// lockWord finds, by trying, the one word of the descriptor that is set exactly
// while the goroutine is locked. It returns -1 if there is no such word.
var lockWord = sync.OnceValue(func() int {
	if getg() == nil {
		return -1
	}
	result := make(chan int)
	go func() { // the caller may be locked already
		g, found := getg(), -1
		var ruledOut [len(g)]bool
		for range 3 {
			runtime.LockOSThread()
			locked := *g
			runtime.UnlockOSThread()
			for i, unlocked := range *g {
				ruledOut[i] = ruledOut[i] || locked[i] == 0 || unlocked != 0
			}
		}
		for i, out := range ruledOut {
			if !out && found >= 0 {
				found = -1
				break
			} else if !out {
				found = i
			}
		}
		result <- found
	}()
	return <-result
})
