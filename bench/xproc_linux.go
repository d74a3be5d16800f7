package main

import (
	"errors"
	"io"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// These contenders use a blocking socketpair of their own and no protocol. Package xproc
// only starts their child.
const (
	socketpair = "socketpair"
	memfd      = "memfd"  // a sealed one for each payload, which the child maps
	shared     = "shared" // one mapping for all, copied from a Buf and into another
)

func againstKernel() []workload {
	frames := framesWorkload()
	frames.entries = append(frames.entries, entry{name: socketpair, run: onSocketpair(rawJob{"stream", streamFrame}, streamRaw)})
	frames.targets = []target{faster(final, goxtc, 0.8, socketpair)}
	all := []workload{frames}
	for _, size := range []int{64 << 10, 1 << 20, 16 << 20} {
		w := largeWorkload(size)
		for _, way := range []string{socketpair, memfd, shared} {
			job := rawJob{way, size}
			w.entries = append(w.entries, entry{name: way, run: onSocketpair(job, job.hand)})
		}
		all = append(all, w)
	}
	return all
}

type rawJob struct {
	Way  string
	Size int
}

// A rawEnd is what each side has.
type rawEnd struct {
	socket *os.File
	region []byte
}

var rawChild = xproc.NewEntry("raw", func(job rawJob) proc.Spec {
	return proc.Func(func(*proc.Proc) error {
		region, err := unix.Mmap(4, 0, job.Size, unix.PROT_READ, unix.MAP_SHARED)
		if err == nil {
			err = job.serve(rawEnd{os.NewFile(3, socketpair), region})
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
})

func kernelEntries() []xproc.AnyEntry { return []xproc.AnyEntry{rawChild} }

func onSocketpair(job rawJob, f func(rawEnd, *round) error) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		ours, theirs := os.NewFile(uintptr(fds[0]), socketpair), os.NewFile(uintptr(fds[1]), socketpair)
		defer ours.Close()
		mem, err := newMemfd(make([]byte, job.Size))
		if err != nil {
			return err
		}
		defer mem.Close()
		region, err := unix.Mmap(int(mem.Fd()), 0, job.Size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		_, err = rawChild.Spec(job, xproc.Config{Command: func() *exec.Cmd {
			cmd := exec.Command("/proc/self/exe")
			cmd.ExtraFiles = []*os.File{theirs, mem}
			return cmd
		}}).Start(p, proc.WithLink())
		if err = errors.Join(err, theirs.Close()); err != nil {
			return err
		}
		return errors.Join(f(rawEnd{ours, region}, r), unix.Munmap(region))
	})
}

func newMemfd(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate(memfd, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), memfd)
	_, err = f.Write(data)
	return f, err
}

func (e rawEnd) put(n int) error {
	var b [8]byte
	setCount(b[:], n)
	_, err := e.socket.Write(b[:])
	return err
}

func (e rawEnd) get() (int, error) {
	var b [8]byte
	_, err := io.ReadFull(e.socket, b[:])
	return getCount(b[:]), err
}

func streamRaw(e rawEnd, r *round) error {
	frame := make([]byte, streamFrame)
	err := e.put(r.n)
	r.start()
	for i := 0; i < r.n && err == nil; i++ {
		stampEnds(frame, i+1)
		_, err = e.socket.Write(frame)
	}
	if err != nil {
		return err
	}
	total, err := e.get()
	r.stop(r.n)
	return errors.Join(err, check("count", total, r.n))
}

func (job rawJob) hand(e rawEnd, r *round) error {
	return scanAll(r, job.Size, func(b xtc.Buf) (_ int, err error) {
		defer b.Release()
		switch job.Way {
		case socketpair:
			_, err = e.socket.Write(b.Bytes())
		case memfd:
			err = e.sendSealed(b.Bytes())
		case shared:
			err = e.put(copy(e.region, b.Bytes()))
		}
		if err != nil {
			return 0, err
		}
		return e.get()
	})
}

func (job rawJob) serve(e rawEnd) error {
	for data := make([]byte, job.Size); ; {
		var answer int
		var err error
		switch job.Way {
		case socketpair:
			_, err = io.ReadFull(e.socket, data)
			answer = scan(data)
		case memfd:
			answer, err = e.scanSealed(job.Size)
		case shared:
			_, err = e.get()
			answer = scan(data[:copy(data, e.region)])
		default:
			answer, err = e.sinkStream(data)
		}
		if err == nil {
			err = e.put(answer)
		}
		if err != nil {
			return err
		}
	}
}

func (e rawEnd) sinkStream(frame []byte) (count int, err error) {
	n, err := e.get()
	for count < n && err == nil {
		if _, err = io.ReadFull(e.socket, frame); err == nil {
			count++
			err = checkEnds(frame, count)
		}
	}
	return count, err
}

func (e rawEnd) sendSealed(data []byte) error {
	f, err := newMemfd(data)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW); err != nil {
		return err
	}
	return unix.Sendmsg(int(e.socket.Fd()), []byte{0}, unix.UnixRights(int(f.Fd())), nil, 0)
}

func (e rawEnd) scanSealed(size int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	n, _, _, _, err := unix.Recvmsg(int(e.socket.Fd()), make([]byte, 1), control, 0)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return 0, err
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	data, err := unix.Mmap(fds[0], 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return 0, err
	}
	sum := scan(data)
	return sum, errors.Join(unix.Munmap(data), unix.Close(fds[0]))
}
