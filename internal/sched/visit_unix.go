//go:build unix

package sched

import (
	"os"
	"sync"
	"syscall"
)

// A pollerVisit parks its goroutine on a pipe that is already readable. The core
// then has nothing to run, so Go polls the network and wakes that goroutine along
// with every other whose socket is ready. runtime.Gosched never gets that far.
//
// One visit at a time is enough. The pipe is open only while workers are busy.
type pollerVisit struct {
	mu     sync.Mutex
	r, w   *os.File
	conn   syscall.RawConn
	onRead func(fd uintptr) bool
	sent   bool
	bytes  [8]byte
}

// visit reports whether it could be done: the program may be out of descriptors.
func (v *pollerVisit) visit() bool {
	if !v.mu.TryLock() {
		return false
	}
	defer v.mu.Unlock()
	if v.r == nil {
		r, w, err := os.Pipe()
		if err != nil {
			return false
		}
		v.r, v.w, v.onRead = r, w, v.step
		if v.conn, err = r.SyscallConn(); err != nil {
			v.closeLocked()
			return false
		}
	}
	v.sent = false
	return v.conn.Read(v.onRead) == nil
}

// step runs before the wait and after it. The write must come here, as Read
// forgets any earlier readiness.
func (v *pollerVisit) step(fd uintptr) (done bool) {
	if v.sent {
		_, _ = syscall.Read(int(fd), v.bytes[:]) // a byte left over goes next time
		return true
	}
	v.sent = true
	_, err := v.w.Write(v.bytes[:1])
	return err != nil
}

func (v *pollerVisit) open() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.r != nil
}

func (v *pollerVisit) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.closeLocked()
}

func (v *pollerVisit) closeLocked() {
	if v.r != nil {
		v.r.Close()
		v.w.Close()
		v.r, v.w, v.conn = nil, nil, nil
	}
}
