//go:build !linux

package xnet

import (
	"errors"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
)

// No ring can be made here, so none of this is reached.

const sendAtOnce = 0

func writeMore(syscall.RawConn, [][]byte, poll.Blocker) (int, error) { return 0, errors.ErrUnsupported }

func dupSocket(syscall.RawConn) (int, error)     { return 0, errors.ErrUnsupported }
func closeSocket(int)                            {}
func limitLinger(syscall.RawConn, time.Duration) {}
