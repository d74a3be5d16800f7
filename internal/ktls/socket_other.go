//go:build !linux

package ktls

import (
	"errors"
	"fmt"
	"syscall"
)

// A Socket exists only on Linux.
type Socket struct{ syscall.RawConn }

func Attach(syscall.RawConn) (*Socket, error) {
	return nil, fmt.Errorf("this system is not Linux: %w", errors.ErrUnsupported)
}

func (*Socket) SetSend(*Keys) error            { return errors.ErrUnsupported }
func (*Socket) SetRecv(*Keys) error            { return errors.ErrUnsupported }
func (*Socket) Recv([]byte) (byte, int, error) { return 0, 0, errors.ErrUnsupported }
func (*Socket) Send(byte, []byte) error        { return errors.ErrUnsupported }
func (*Socket) AwaitRoom() error               { return errors.ErrUnsupported }
