package batch

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// syncFileInfo is struct sync_file_info of linux/sync_file.h.
type syncFileInfo struct {
	_      [32]byte
	status int32 // 1 once signaled, or a negated errno
	_      [20]byte
}

const syncIocFileInfo = 0xc0383e04

// fenceOutcome returns the failure that a sync_file has signaled. Any other kind of
// descriptor refuses the request and leaves the status at zero.
func fenceOutcome(fd int) error {
	var info syncFileInfo
	// Package unix has no typed form of this ioctl.
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), syncIocFileInfo, uintptr(unsafe.Pointer(&info)))
	return info.failure()
}

func (info *syncFileInfo) failure() error {
	if info.status >= 0 {
		return nil
	}
	return fmt.Errorf("the device signaled a failure: %w", unix.Errno(-info.status))
}
