//go:build !linux

package poll

import (
	"errors"
	"syscall"
)

// Supported says whether this package works here. If not, all of it fails.
const Supported = false

type Poller struct{}

func New() (*Poller, error) { return nil, errors.ErrUnsupported }

func (*Poller) Add(syscall.RawConn, Watcher) (Slot, error) { return 0, errors.ErrUnsupported }
func (*Poller) Remove(syscall.RawConn, Slot)               {}
func (*Poller) Close()                                     {}

func Backlog(syscall.RawConn) (in, out int, err error) { return 0, 0, errors.ErrUnsupported }

func Read(syscall.RawConn, []byte, Blocker) (int, error)    { return 0, errors.ErrUnsupported }
func Write(syscall.RawConn, [][]byte, Blocker) (int, error) { return 0, errors.ErrUnsupported }
