package batch

import (
	"encoding/binary"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	lt "github.com/goxtc/goxtc/internal/looptest"
)

// Only a device can make a fence fail, so this starts from the kernel's answer.
func TestFenceThatSignalsAFailure(t *testing.T) {
	var info syncFileInfo
	answer := unsafe.Slice((*byte)(unsafe.Pointer(&info)), unsafe.Sizeof(info))
	lt.Equal(t, len(answer), syncIocFileInfo>>16&0x1fff) // a request's number has the size
	const statusOffset = 32
	binary.NativeEndian.PutUint32(answer[statusOffset:], 1)
	lt.OK(t, info.failure())
	status := -int32(unix.EIO)
	binary.NativeEndian.PutUint32(answer[statusOffset:], uint32(status))
	lt.Is(t, info.failure(), unix.EIO)
}
