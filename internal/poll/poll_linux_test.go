package poll

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sockets(t *testing.T) (ours syscall.RawConn, theirs *os.File) {
	fds := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_NONBLOCK|syscall.SOCK_CLOEXEC, 0))
	f, theirs := os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
	t.Cleanup(func() { f.Close(); theirs.Close() })
	return must(f.SyscallConn()), theirs
}

// A signal is a Watcher and a Blocker.
type signal chan bool

func (s signal) Blocking() { s.Readable(false) }

func (s signal) Readable(drain bool) {
	select {
	case s <- drain:
	default:
	}
}

func TestEveryWatcherHearsOfItsOwnSocket(t *testing.T) {
	p := must(New())
	defer p.Close()
	var signals [2*batch + 1]signal
	var peers [len(signals)]*os.File
	for i := range signals {
		sock, peer := sockets(t)
		must(peer.WriteString("early"))
		signals[i], peers[i] = make(signal, 9), peer
		// A slot that was given back is used again.
		p.Remove(sock, must(p.Add(sock, signal(nil))))
		if s := must(p.Add(sock, signals[i])); int(s) != i {
			t.Fatalf("socket %d got slot %d", i, s)
		}
	}
	for i, s := range signals {
		if <-s {
			t.Fatalf("socket %d: told to drain while its peer is open", i)
		}
		peers[i].Close()
		for !<-s {
		}
	}
}

func TestAddAfterClose(t *testing.T) {
	p := must(New())
	p.Close()
	sock, _ := sockets(t)
	if _, err := p.Add(sock, signal(nil)); err == nil || len(p.watchers) != 0 {
		t.Fatalf("got %v and %d watchers", err, len(p.watchers))
	}
}

func TestRead(t *testing.T) {
	sock, peer := sockets(t)
	buf := make([]byte, 8)
	if _, err := Read(sock, buf, nil); err != ErrAgain {
		t.Fatal(err)
	}
	blocked := make(signal, 1)
	go func() {
		<-blocked
		must(peer.WriteString("hi"))
		peer.Close()
	}()
	if n := must(Read(sock, buf, blocked)); string(buf[:n]) != "hi" {
		t.Fatalf("read %q", buf[:n])
	}
	if _, err := Read(sock, buf, blocked); err != io.EOF {
		t.Fatal(err)
	}
}

func TestWrite(t *testing.T) {
	sock, peer := sockets(t)
	vec := make([][]byte, 3*iovMax)
	for i := range vec {
		vec[i] = bytes.Repeat([]byte{byte(i)}, 1+i)
	}
	want := bytes.Join(vec, nil)
	filler, err := Write(sock, [][]byte{make([]byte, 16<<20)}, nil)
	if err != ErrAgain || filler == 0 {
		t.Fatalf("wrote %d bytes, %v", filler, err)
	}

	blocked, got := make(signal, 1), make(chan []byte)
	go func() {
		<-blocked
		b := make([]byte, filler+len(want))
		must(io.ReadFull(peer, b))
		peer.Close()
		got <- b[filler:]
	}()
	if n := must(Write(sock, vec, blocked)); n != len(want) || !bytes.Equal(<-got, want) {
		t.Fatalf("wrote %d bytes of %d, or the wrong ones", n, len(want))
	}
	if _, err := Write(sock, [][]byte{{1}}, nil); !errors.Is(err, syscall.EPIPE) {
		t.Fatal(err)
	}
}
