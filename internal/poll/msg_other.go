//go:build !linux

package poll

import (
	"errors"
	"net/netip"
	"os"
	"syscall"
)

type Batch struct{}

func (*Batch) Add([]byte)                                 {}
func (*Batch) AddTo([]byte, netip.AddrPort, bool) bool    { return false }
func (*Batch) Send(syscall.RawConn, Blocker) (int, error) { return 0, errors.ErrUnsupported }
func (*Batch) Recv(syscall.RawConn, Blocker) (int, error) { return 0, errors.ErrUnsupported }
func (*Batch) Result(int) (int, netip.AddrPort, bool)     { return 0, netip.AddrPort{}, false }

type RightsReader struct{}

func (*RightsReader) Read(syscall.RawConn, []byte, int, Blocker) (int, []*os.File, bool, error) {
	return 0, nil, false, errors.ErrUnsupported
}

func WriteRights(syscall.RawConn, [][]byte, []*os.File, Blocker) (int, error) {
	return 0, errors.ErrUnsupported
}

func PeerCred(syscall.RawConn) (pid, uid, gid int, err error) { return 0, 0, 0, errors.ErrUnsupported }
