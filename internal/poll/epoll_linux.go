package poll

import (
	"cmp"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Supported says whether this package works here.
const Supported = true

const (
	batch       = 128 // events fetched by one system call
	drainEvents = unix.EPOLLRDHUP | unix.EPOLLHUP | unix.EPOLLERR | unix.EPOLLPRI
)

// A Poller watches any number of sockets with one goroutine. That goroutine
// waits for the epoll descriptor in Go's poller, so it holds no thread.
type Poller struct {
	set  *File
	done chan struct{}

	mu       sync.Mutex
	watchers []Watcher // by Slot; an event for a reused slot is merely spurious
	free     []Slot
}

// New starts a poller.
func New() (*Poller, error) {
	set, err := newSet()
	if err != nil {
		return nil, err
	}
	p := &Poller{set: set, done: make(chan struct{})}
	go p.run()
	return p, nil
}

// Add watches a socket. If it is readable already, w hears of that too.
func (p *Poller) Add(sock syscall.RawConn, w Watcher) (Slot, error) {
	p.mu.Lock()
	s := Slot(len(p.watchers))
	if n := len(p.free); n > 0 {
		s, p.free = p.free[n-1], p.free[:n-1]
		p.watchers[s] = w
	} else {
		p.watchers = append(p.watchers, w)
	}
	p.mu.Unlock()

	ev := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET | drainEvents, Fd: int32(s)}
	if err := p.control(unix.EPOLL_CTL_ADD, sock, &ev); err != nil {
		p.freeSlot(s)
		return 0, err
	}
	return s, nil
}

// Remove stops watching a socket. An event under way may still be delivered.
func (p *Poller) Remove(sock syscall.RawConn, s Slot) {
	// This fails only if either side is closed, which has the same effect.
	_ = p.control(unix.EPOLL_CTL_DEL, sock, nil)
	p.freeSlot(s)
}

// Close returns once the poller's goroutine has ended.
func (p *Poller) Close() {
	p.set.Close()
	<-p.done
}

func (p *Poller) freeSlot(s Slot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers[s] = nil
	p.free = append(p.free, s)
	if len(p.free) == len(p.watchers) {
		p.watchers, p.free = nil, nil
	}
}

func (p *Poller) control(op int, sock syscall.RawConn, ev *unix.EpollEvent) error {
	var sockErr, ctlErr error
	err := p.set.Raw.Control(func(ep uintptr) {
		sockErr = sock.Control(func(fd uintptr) {
			ctlErr = os.NewSyscallError("epoll_ctl", unix.EpollCtl(int(ep), op, int(fd), ev))
		})
	})
	return cmp.Or(err, sockErr, ctlErr)
}

func (p *Poller) run() {
	defer close(p.done)
	var events [batch]unix.EpollEvent
	// poll asks to wait only after a short batch, which has emptied the set.
	poll := func(ep uintptr) bool {
		n, err := unix.EpollWait(int(ep), events[:], 0)
		if err != nil {
			return err == unix.EINTR
		}
		p.dispatch(events[:n])
		return n == batch
	}
	for p.set.Raw.Read(poll) == nil {
	}
}

func (p *Poller) dispatch(events []unix.EpollEvent) {
	var ready [batch]Watcher
	p.mu.Lock()
	for i, ev := range events {
		if int(ev.Fd) < len(p.watchers) {
			ready[i] = p.watchers[ev.Fd]
		}
	}
	p.mu.Unlock()
	for i, ev := range events {
		if w := ready[i]; w != nil {
			w.Readable(ev.Events&drainEvents != 0)
		}
	}
}
