//go:build linux

package aio_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
)

// inChild reports true in an OS process that runs t alone, and otherwise runs one.
func inChild(t *testing.T) bool {
	const env = "XTC_AIO_CHILD"
	if os.Getenv(env) != "" {
		return true
	}
	self, err := os.Executable()
	ok(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), env+"=1", "TMPDIR=/tmp", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if ok(t, err); strings.Contains(string(out), "--- SKIP: "+t.Name()+" ") {
		t.SkipNow()
	}
	return false
}

// forbidRing does to this OS process what a container's seccomp profile does.
func forbidRing(t *testing.T) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_IO_URING_SETUP, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	ok(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		t.Skip("no seccomp: ", errno)
	}
}

// checkFallback asks for 4 MiB of registered buffers, which must be refused.
func checkFallback(t *testing.T, want ...aio.Backend) {
	dir := t.TempDir()
	looptest.Run(t, func(p *proc.Proc) {
		r := rig{t, p, dir, aio.Auto}
		f, err := r.tryOpen("f", os.O_RDWR|os.O_CREATE, aio.WithRegisteredBuffers(1024, 4096))
		ok(t, err)
		t.Log("back end:", f.Backend())
		for _, b := range want {
			looptest.Equal(t, f.Backend(), b)
		}
		looptest.Equal(t, f.Registered(), false)
		checkBuffers(r, f)
	})
}

func TestRingForbidden(t *testing.T) {
	if !inChild(t) {
		return
	}
	forbidRing(t)
	checkFallback(t, aio.Pool)
	name := filepath.Join(t.TempDir(), "f")
	_, err := aio.Open(t.Context(), name, os.O_CREATE, 0o600, aio.WithBackend(aio.Ring))
	is(t, err, errors.ErrUnsupported)
	_, err = os.Stat(name)
	is(t, err, os.ErrNotExist)
}

func TestUnprivileged(t *testing.T) {
	if !inChild(t) {
		return
	}
	var limit unix.Rlimit
	ok(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	limit.Cur = min(limit.Max, 512<<10)
	ok(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit))
	if nobody := 65534; os.Geteuid() == 0 {
		if err := syscall.Setuid(nobody); err != nil {
			t.Skip("cannot give up root: ", err)
		}
	}
	checkFallback(t) // a ring itself is locked memory, of which the user may have none left
	t.Run("direct", TestDirect)
}

func TestNamedPipeIsRefused(t *testing.T) {
	name := filepath.Join(t.TempDir(), "pipe")
	ok(t, unix.Mkfifo(name, 0o600))
	if _, err := aio.Open(t.Context(), name, os.O_RDONLY, 0); err == nil {
		t.Error("opened a pipe")
	}
}

// loopDevice attaches a free loop device to image, until the test ends.
func loopDevice(t *testing.T, image *os.File, sector uint32) string {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		testenv.Missing(t, "root and loop devices: "+err.Error())
	}
	defer control.Close()
	for {
		n, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		ok(t, err)
		dev, err := os.OpenFile("/dev/loop"+strconv.Itoa(n), os.O_RDWR, 0)
		if err != nil {
			testenv.Missing(t, "a loop device: "+err.Error())
		}
		t.Cleanup(func() { dev.Close() })
		err = unix.IoctlLoopConfigure(int(dev.Fd()), &unix.LoopConfig{
			Fd: uint32(image.Fd()), Size: sector, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR},
		})
		if err != unix.EBUSY { // or somebody else was quicker
			ok(t, err)
			return dev.Name()
		}
	}
}

func TestBlockDevice(t *testing.T) {
	const sector, capacity = 4096, 1 << 20
	image, err := os.Create(filepath.Join(t.TempDir(), "image"))
	ok(t, err)
	defer image.Close()
	ok(t, image.Truncate(capacity))
	name := loopDevice(t, image, sector)
	eachReal(t, func(r rig) {
		f, err := aio.Open(r.p, name, os.O_RDWR, 0, aio.WithBackend(r.backend), aio.WithDirect(), aio.WithRegisteredBuffers(2, sector))
		ok(r.t, err)
		d, isDevice := f.Device()
		if !isDevice || d.LogicalSector != sector || d.PhysicalSector < sector || d.Capacity != capacity {
			r.t.Errorf("got %+v, %v", d, isDevice)
		}
		looptest.Equal(r.t, f.Alignment().Offset, sector)
		checkDirect(r, f)

		b, want := f.Alloc(2*sector), noise(byte(r.backend), sector)
		defer b.Release()
		copy(b.Bytes(), want)
		n, err := f.WriteAt(r.p, b.Bytes(), capacity-sector)
		is(r.t, err, syscall.ENOSPC)
		looptest.Equal(r.t, n, sector)
		ok(r.t, f.Sync(r.p))
		n, err = f.ReadAt(r.p, b.Bytes(), capacity-sector)
		is(r.t, err, io.EOF)
		looptest.Equal(r.t, n, sector)
		got := make([]byte, sector)
		_, err = image.ReadAt(got, capacity-sector)
		ok(r.t, err)
		looptest.Equal(r.t, string(got) == string(want), true)

		_, isDevice = r.open("f").Device()
		looptest.Equal(r.t, isDevice, false)
	})
}
