package transport

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/meter"
)

// reap reads completions until none is pending. It waits as a writer, whom Go's
// poller wakes for the error queue without failing the wait.
func (s *msgLender) reap() {
	last := false
	// This cannot fail: the duplicate has no deadline, and stays open while reaping.
	_ = s.dup.Raw.Write(func(fd uintptr) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drain(int(fd))
		s.reaping = s.ledger.pending > 0
		last = s.closed
		return !s.reaping
	})
	if last {
		s.dup.Close()
	}
}

// drain empties the error queue. The caller holds s.mu.
func (s *msgLender) drain(fd int) {
	s.undrained = 0
	var oob [128]byte // a sock_extended_err and an IPv6 address, with their header
	for s.ledger.pending > 0 {
		_, n, _, _, err := unix.Recvmsg(fd, nil, oob[:], unix.MSG_ERRQUEUE)
		if err != nil {
			return // EAGAIN: the call never sleeps
		}
		e, ok := completion(oob[:n])
		if !ok {
			continue
		}
		s.ledger.complete(e.Info, e.Data)
		meter.ZeroCopyCompleted.Add(int(e.Data-e.Info) + 1)
		if e.Code&unix.SO_EE_CODE_ZEROCOPY_COPIED != 0 {
			meter.ZeroCopyCopied.Add(int(e.Data-e.Info) + 1)
			s.stats.Copied += uint64(e.Data-e.Info) + 1
			if s.stats.Err == nil && s.stats.Copied >= s.limits.MaxCopied {
				s.stats.Err = ErrCopied
			}
		}
	}
}

// completion finds the completion among control messages. Its range of calls is
// from Info to Data.
func completion(oob []byte) (e unix.SockExtendedErr, ok bool) {
	for len(oob) >= unix.CmsgLen(0) {
		h, data, rest, err := unix.ParseOneSocketControlMessage(oob)
		if err != nil {
			break
		}
		if h.Level == unix.SOL_IP && h.Type == unix.IP_RECVERR || h.Level == unix.SOL_IPV6 && h.Type == unix.IPV6_RECVERR {
			_, err := binary.Decode(data, binary.NativeEndian, &e)
			return e, err == nil && e.Origin == unix.SO_EE_ORIGIN_ZEROCOPY && e.Errno == 0
		}
		oob = rest
	}
	return e, false
}
