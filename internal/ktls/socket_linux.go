package ktls

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/tls.h.
const (
	optSend, optRecv = 1, 2
	setRecord        = 1

	aes128, aes256, chacha20 = 51, 52, 54
)

// A Socket is a TCP socket with the kernel's TLS layer. Until a direction has
// keys, its bytes pass unchanged. It allows one reader and one writer.
type Socket struct {
	syscall.RawConn
	control [24]byte // room for one message of one byte, on any machine
}

// Attach adds the TLS layer to a connected socket, which stays usable if that fails.
func Attach(raw syscall.RawConn) (*Socket, error) {
	s := &Socket{RawConn: raw}
	switch err := s.set(unix.SOL_TCP, unix.TCP_ULP, []byte("tls")); {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOPROTOOPT), errors.Is(err, unix.EOPNOTSUPP):
		return nil, fmt.Errorf("the kernel's tls module is not loaded: %w", errors.ErrUnsupported)
	case err != nil:
		return nil, err
	}
	return s, nil
}

// SetSend has the kernel encrypt with k from now on.
func (s *Socket) SetSend(k *Keys) error { return s.install(optSend, k) }

// SetRecv has the kernel decrypt with k from now on.
func (s *Socket) SetRecv(k *Keys) error { return s.install(optRecv, k) }

// install lays k out as one of the tls12_crypto_info structures.
func (s *Socket) install(option int, k *Keys) error {
	var room [56]byte
	defer clear(room[:])
	version, kind := uint16(0x0303), uint16(aes128)
	salt, iv := k.iv[:saltLen], k.iv[saltLen:]
	if k.tls13 {
		version++
	}
	if k.chacha {
		kind, salt, iv = chacha20, nil, k.iv[:]
	} else if k.keyLen == 32 {
		kind = aes256
	}
	if !k.chacha && !k.tls13 {
		iv = binary.BigEndian.AppendUint64(nil, k.Seq) // crypto/tls has used the lower ones
	}
	info := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(room[:0], version), kind)
	info = append(append(append(info, iv...), k.key[:k.keyLen]...), salt...)
	err := s.set(unix.SOL_TLS, option, binary.BigEndian.AppendUint64(info, k.Seq))
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("this kernel cannot change keys: %w", errors.ErrUnsupported)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOPROTOOPT) {
		return fmt.Errorf("the kernel lacks this version or cipher (%w): %w", err, errors.ErrUnsupported)
	}
	return err
}

func (s *Socket) set(level, option int, value []byte) (err error) {
	closed := s.Control(func(fd uintptr) {
		// A view, since a converted string would be a copy of the key that nobody can clear.
		err = unix.SetsockoptString(int(fd), level, option, unsafe.String(&value[0], len(value)))
	})
	return errors.Join(closed, os.NewSyscallError("setsockopt", err))
}

// Recv reads decrypted bytes that all come from records of one kind. The end of
// the socket's stream is io.EOF, wherever it falls.
func (s *Socket) Recv(p []byte) (kind byte, n int, err error) {
	var controlLen int
	waitErr := s.Read(func(fd uintptr) bool {
		for err = unix.EINTR; err == unix.EINTR; {
			n, controlLen, _, _, err = unix.Recvmsg(int(fd), p, s.control[:], 0)
		}
		if err == unix.EBADMSG || err == unix.EMSGSIZE || err == unix.EINVAL {
			// A bad record also leaves an error on the socket, which would fail the alert.
			_, _ = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR)
		}
		return err != unix.EAGAIN
	})
	switch {
	case waitErr != nil:
		return 0, 0, waitErr
	case err != nil:
		return 0, 0, os.NewSyscallError("recvmsg", err)
	case controlLen > 0:
		return s.control[unix.CmsgLen(0)], n, nil
	case n == 0:
		return 0, 0, io.EOF
	}
	return Data, n, nil
}

// Send writes a short record of a kind other than Data.
func (s *Socket) Send(kind byte, payload []byte) (err error) {
	header := unix.Cmsghdr{Level: unix.SOL_TLS, Type: setRecord}
	header.SetLen(unix.CmsgLen(1))
	control := make([]byte, unix.CmsgSpace(1))
	if _, err := binary.Encode(control, binary.NativeEndian, header); err != nil {
		return err
	}
	control[unix.CmsgLen(0)] = kind
	waitErr := s.Write(func(fd uintptr) bool {
		for err = unix.EINTR; err == unix.EINTR; {
			err = unix.Sendmsg(int(fd), payload, control, nil, unix.MSG_NOSIGNAL)
		}
		return err != unix.EAGAIN
	})
	if waitErr != nil {
		return waitErr
	}
	return os.NewSyscallError("sendmsg", err)
}

// AwaitRoom waits until the socket has room. The TLS layer accepts a record that TCP
// cannot take yet, and drops it if TCP still cannot when the socket is closed.
func (s *Socket) AwaitRoom() error {
	return s.Write(func(fd uintptr) bool {
		for {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, 0)
			if err != unix.EINTR {
				return n != 0
			}
		}
	})
}
