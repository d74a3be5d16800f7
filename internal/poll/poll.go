// Package poll reads and writes sockets without waiting, and says when they
// have become readable, so that an idle connection needs no goroutine.
//
// Sockets stay in Go's own poller too, which serves every wait that does hold a
// goroutine. They are reached through syscall.RawConn alone, so a descriptor
// cannot be closed and reused during a call.
//
// Only Linux is supported. Elsewhere callers use net.Conn and a goroutine.
package poll

import "errors"

// ErrAgain says that an operation would have had to wait.
var ErrAgain = errors.New("poll: not ready")

// A Blocker lets Read and Write wait. Blocking is called before each wait.
type Blocker interface{ Blocking() }

// A Watcher hears that its socket has something new to read.
//
// Events are edge-triggered, and may be spurious. As a rule a short read has
// emptied the socket. That does not hold once drain has been true: the end of
// the stream or urgent data lies behind, and only ErrAgain proves emptiness.
//
// Readable runs on the poller's goroutine and must not block.
type Watcher interface{ Readable(drain bool) }

// A Slot names a watched socket.
type Slot int32
