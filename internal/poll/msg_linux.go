package poll

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mmsghdr is the kernel's struct of that name, which x/sys lacks.
type mmsghdr struct {
	hdr unix.Msghdr
	n   uint32
}

// A sockaddr is a sockaddr_in or a sockaddr_in6, as bytes.
type sockaddr [unix.SizeofSockaddrInet6]byte

// A Batch moves datagrams in one direction, for one caller at a time. It is
// filled with Add, and emptied by Send or Recv.
type Batch struct {
	hdrs  []mmsghdr
	iovs  []unix.Iovec
	names []sockaddr

	try     func(fd uintptr) bool // b.call, bound once
	trap    uintptr
	blocker Blocker
	n       int
	errno   syscall.Errno
}

// Add adds a datagram, or room for one.
func (b *Batch) Add(data []byte) {
	v := unix.Iovec{Base: unsafe.SliceData(data)}
	v.SetLen(len(data))
	b.iovs, b.names = append(b.iovs, v), append(b.names, sockaddr{})
}

// AddTo adds a datagram to send from an IPv6 or an IPv4 socket. It refuses an
// address whose zone is a name, since only package net keeps track of those.
func (b *Batch) AddTo(data []byte, to netip.AddrPort, v6 bool) bool {
	var sa sockaddr
	binary.BigEndian.PutUint16(sa[2:], to.Port())
	if ip := to.Addr(); v6 {
		zone, err := strconv.ParseUint(cmp.Or(ip.Zone(), "0"), 10, 32)
		if err != nil {
			return false
		}
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET6)
		*(*[16]byte)(sa[8:]) = ip.As16()
		binary.NativeEndian.PutUint32(sa[24:], uint32(zone))
	} else {
		binary.NativeEndian.PutUint16(sa[:], unix.AF_INET)
		*(*[4]byte)(sa[4:]) = ip.As4()
	}
	b.Add(data)
	b.names[len(b.names)-1] = sa
	return true
}

// Send sends the first n datagrams, at least one unless it fails.
func (b *Batch) Send(sock syscall.RawConn, blocker Blocker) (n int, err error) {
	if race {
		_, _ = syscall.Write(-1, nil) // see op.sendmsg
	}
	b.begin(unix.SYS_SENDMMSG, blocker)
	return b.end("sendmmsg", sock.Write(b.try))
}

// Recv waits for a datagram, and receives n of them. Result describes each.
func (b *Batch) Recv(sock syscall.RawConn, blocker Blocker) (n int, err error) {
	b.begin(unix.SYS_RECVMMSG, blocker)
	return b.end("recvmmsg", sock.Read(b.try))
}

// Result describes the ith datagram of the last Recv.
func (b *Batch) Result(i int) (n int, from netip.AddrPort, truncated bool) {
	h, sa := &b.hdrs[i], &b.names[:i+1][i]
	ip := netip.AddrFrom4([4]byte(sa[4:]))
	if binary.NativeEndian.Uint16(sa[:]) == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(sa[8:])).Unmap()
		if zone := binary.NativeEndian.Uint32(sa[24:]); zone != 0 {
			ip = ip.WithZone(strconv.FormatUint(uint64(zone), 10))
		}
	}
	return int(h.n), netip.AddrPortFrom(ip, binary.BigEndian.Uint16(sa[2:])), h.hdr.Flags&unix.MSG_TRUNC != 0
}

func (b *Batch) begin(trap uintptr, blocker Blocker) {
	if b.try == nil {
		b.try = b.call
	}
	b.trap, b.blocker, b.n, b.errno, b.hdrs = trap, blocker, 0, 0, b.hdrs[:0]
	for i := range b.iovs {
		h := unix.Msghdr{Name: &b.names[i][0], Namelen: unix.SizeofSockaddrInet6, Iov: &b.iovs[i], Iovlen: 1}
		b.hdrs = append(b.hdrs, mmsghdr{hdr: h})
	}
}

func (b *Batch) end(name string, err error) (int, error) {
	clear(b.iovs) // they point into the caller's memory
	b.iovs, b.names = b.iovs[:0], b.names[:0]
	if err == nil && b.errno != 0 {
		err = os.NewSyscallError(name, b.errno)
	}
	return b.n, err
}

// call uses unsafe because x/sys wraps neither system call.
func (b *Batch) call(fd uintptr) bool {
	for {
		n, _, errno := syscall.Syscall6(b.trap, fd, uintptr(unsafe.Pointer(&b.hdrs[0])), uintptr(len(b.hdrs)), 0, 0, 0)
		switch errno {
		case unix.EINTR:
			continue
		case unix.EAGAIN:
			b.blocker.Blocking()
			return false
		case 0:
			b.n = int(n)
		}
		if race && b.trap == unix.SYS_RECVMMSG {
			_, _ = syscall.Read(int(fd), nil) // takes nothing, and tells the detector of the read
		}
		b.errno = errno
		return true
	}
}
