// Package uring is a Linux io_uring that any goroutine can submit to.
//
// The kernel cancels what a thread submitted when that thread exits, and Go
// ends a thread whenever a goroutine dies locked to it. So a Ring submits from
// one thread of its own, which takes whatever has queued up.
// A second goroutine waits for completions in Go's poller.
package uring

import (
	"errors"
	"syscall"
)

// ErrClosed is returned by a Ring after Close has begun.
var ErrClosed = errors.New("io_uring is closed")

// A Code is a kind of operation. The values are the kernel's.
type Code uint8

const (
	Nop        Code = 0
	Readv      Code = 1
	Writev     Code = 2
	Fsync      Code = 3
	ReadFixed  Code = 4
	WriteFixed Code = 5
	PollAdd    Code = 6
	Read       Code = 22
	Write      Code = 23
	Send       Code = 26
	Recv       Code = 27
	SendZC     Code = 47
)

const (
	// Datasync, in the Flags of an Fsync, makes it fdatasync.
	Datasync = 1
	// Multishot, in the Mode of a Recv with a Group, repeats it until it fails.
	Multishot = 1 << 1
	// ReportUsage, in the Mode of a SendZC, makes Completion.Copied work.
	ReportUsage = 1 << 3
)

// A Config describes a Ring.
type Config struct {
	// Entries is the most that one system call submits: 256 if zero. The
	// completion queue is four times as long. Neither limits what is in flight.
	Entries int
	// Allow, unless empty, lists the only operations that the kernel will run
	// on this ring. Others complete with EACCES. Cancel always works.
	Allow []Code
	// Disk tunes the ring for transfers that a device completes soon.
	Disk bool
}

// An Op is one operation. From Submit until its last completion it must not be
// changed, the Ring keeps it and its memory alive, and FD must stay open: the
// kernel looks the number up some time after Submit has returned. It may be
// submitted again from its last call of Done onwards.
type Op struct {
	Code  Code
	FD    int
	Off   int64
	Buf   []byte   // at most MaxTransfer bytes of it are used
	Vec   [][]byte // instead of Buf, for Readv and Writev
	Flags uint32   // RWF_*, MSG_*, POLL* or Datasync
	Mode  uint16   // Multishot or ReportUsage
	Index uint16   // for ReadFixed and WriteFixed, the registered buffer that holds Buf
	Group *BufRing // instead of Buf, for Recv

	// Done gets each completion, in order. A Ring makes one such call at a time,
	// so Done must not block or call Close. It may call Submit and Cancel.
	Done func(Completion)

	pendingOp //nolint:unused // empty where there is no io_uring
}

// MaxTransfer is the most that Linux moves in one operation.
const MaxTransfer = 0x7ffff000

// A Completion is one result of an Op.
type Completion struct {
	Res   int32 // a count, or a negated errno
	Flags uint32
}

const (
	cqeBuffer = 1 << 0
	cqeMore   = 1 << 1
	cqeNotif  = 1 << 3
)

// Result returns the count, or zero and a syscall.Errno.
func (c Completion) Result() (int, error) {
	switch {
	case c.Notification():
		return 0, nil
	case c.Res < 0:
		return 0, syscall.Errno(-c.Res)
	}
	return int(c.Res), nil
}

// More says that another completion follows, so the Op is still in flight.
func (c Completion) More() bool { return c.Flags&cqeMore != 0 }

// Buffer returns the id of the provided buffer that was filled, if one was.
func (c Completion) Buffer() (id uint16, ok bool) {
	return uint16(c.Flags >> 16), c.Flags&cqeBuffer != 0
}

// Notification says that this is the second completion of a SendZC.
func (c Completion) Notification() bool { return c.Flags&cqeNotif != 0 }

// Copied says that a SendZC with ReportUsage was copied after all.
func (c Completion) Copied() bool { return c.Notification() && c.Res < 0 }
