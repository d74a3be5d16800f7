//go:build !linux

package poll

import (
	"errors"
	"syscall"
)

func SendFile(_, _ syscall.RawConn, _ int64, _ int, _ Blocker) (int, error) {
	return 0, errors.ErrUnsupported
}

type Pipe struct{}

func NewPipe() (*Pipe, error) { return nil, errors.ErrUnsupported }

func (*Pipe) Close()                                           {}
func (*Pipe) Fill(syscall.RawConn, Blocker) (int, error)       { return 0, errors.ErrUnsupported }
func (*Pipe) Drain(syscall.RawConn, int, Blocker) (int, error) { return 0, errors.ErrUnsupported }
