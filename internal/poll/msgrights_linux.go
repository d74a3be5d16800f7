package poll

import (
	"cmp"
	"encoding/binary"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A RightsReader reads a Unix stream together with the descriptors sent on it.
type RightsReader struct{ oob []byte }

// Read is the package's Read, with room for limit descriptors or a few more,
// which are close-on-exec. It reports whether the kernel dropped any.
//
// Linux ends a read no later than the bytes that were sent with descriptors. So
// files came with the write that holds the last of the n bytes.
func (r *RightsReader) Read(sock syscall.RawConn, p []byte, limit int, b Blocker) (n int, files []*os.File, dropped bool, err error) {
	if r.oob == nil { // credentials come first, if the socket was set to pass them
		r.oob = make([]byte, unix.CmsgSpace(unix.SizeofUcred)+unix.CmsgSpace(4*limit))
	}
	var oobn, flags int
	err = untilReady(sock.Read, b, func(fd int) (err error) {
		n, oobn, flags, _, err = unix.Recvmsg(fd, p, r.oob, unix.MSG_CMSG_CLOEXEC)
		if race && err == nil {
			_, _ = syscall.Read(fd, nil) // see Batch.call
		}
		return nameCall("recvmsg", err)
	})
	if err != nil {
		return 0, nil, false, err
	}
	if n == 0 {
		err = io.EOF
	}
	return n, filesOf(r.oob[:oobn]), flags&unix.MSG_CTRUNC != 0, err
}

// filesOf takes charge of every descriptor in the control messages.
func filesOf(oob []byte) (files []*os.File) {
	for len(oob) >= unix.SizeofCmsghdr {
		h, data, rest, err := unix.ParseOneSocketControlMessage(oob)
		if err != nil {
			break
		}
		for oob = rest; h.Level == unix.SOL_SOCKET && len(data) >= 4; data = data[4:] {
			switch fd := int32(binary.NativeEndian.Uint32(data)); h.Type {
			case unix.SCM_RIGHTS:
				files = append(files, os.NewFile(uintptr(fd), "received descriptor"))
			case unix.SCM_PIDFD:
				_ = unix.Close(int(fd))
			}
		}
	}
	return files
}

// WriteRights writes at least the first byte of vec, with the files' descriptors.
func WriteRights(sock syscall.RawConn, vec [][]byte, files []*os.File, b Blocker) (n int, err error) {
	if race {
		_, _ = syscall.Write(-1, nil) // see op.sendmsg
	}
	err = untilReady(sock.Write, b, func(fd int) error {
		return withFDs(files, make([]int, 0, len(files)), func(fds []int) (err error) {
			n, err = unix.SendmsgBuffers(fd, vec, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
			return nameCall("sendmsg", err)
		})
	})
	return max(n, 0), err
}

// withFDs calls f while none of the files can be closed. File.Fd would not
// promise that, and might make them blocking.
func withFDs(files []*os.File, fds []int, f func([]int) error) error {
	if len(files) == 0 {
		return f(fds)
	}
	raw, err := files[0].SyscallConn()
	if err != nil {
		return err
	}
	if raw.Control(func(fd uintptr) { err = withFDs(files[1:], append(fds, int(fd)), f) }) != nil {
		return &os.PathError{Op: "send", Path: files[0].Name(), Err: os.ErrClosed}
	}
	return err
}

// nameCall names the call in err, unless untilReady is to act on it.
func nameCall(name string, err error) error {
	if err == unix.EINTR || err == unix.EAGAIN {
		return err
	}
	return os.NewSyscallError(name, err)
}

// untilReady runs call through a RawConn's Read or Write until it need not wait.
func untilReady(through func(func(uintptr) bool) error, b Blocker, call func(fd int) error) error {
	var err error
	failed := through(func(fd uintptr) bool {
		for err = unix.EINTR; err == unix.EINTR; {
			err = call(int(fd))
		}
		if err == unix.EAGAIN {
			b.Blocking()
		}
		return err != unix.EAGAIN
	})
	return cmp.Or(failed, err)
}

// PeerCred returns who was at the other end of a Unix socket when it connected.
func PeerCred(sock syscall.RawConn) (pid, uid, gid int, err error) {
	var cred *unix.Ucred
	failed := sock.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = cmp.Or(failed, os.NewSyscallError("getsockopt", err)); err != nil {
		return 0, 0, 0, err
	}
	return int(cred.Pid), int(cred.Uid), int(cred.Gid), nil
}
