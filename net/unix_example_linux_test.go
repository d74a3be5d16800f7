package xnet_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"syscall"

	xnet "github.com/goxtc/goxtc/net"
)

// overSocket makes a Conn of one end of a socket pair, such as a child inherits.
func overSocket(fd int) *xnet.Conn {
	f := os.NewFile(uintptr(fd), "socket")
	defer f.Close()
	nc, err := net.FileConn(f)
	if err != nil {
		log.Fatal(err)
	}
	return xnet.Wrap(nc, xnet.WithMaxFDs(1))
}

func ExampleConn_SendFrameFDs() {
	ctx := context.Background()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		log.Fatal(err)
	}
	parent, child := overSocket(ends[0]), overSocket(ends[1])
	defer parent.Close()
	defer child.Close()

	r, w, err := os.Pipe()
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	if err := parent.SendFrameFDs(ctx, []byte("your log"), w); err != nil {
		log.Fatal(err)
	}
	w.Close()

	frame, files, err := child.RecvFrameFDs(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer frame.Release()
	for _, f := range files {
		fmt.Fprintf(f, "got %q", frame.Bytes())
		f.Close()
	}

	text, _ := io.ReadAll(r)
	fmt.Printf("%s\n", text)
	// Output: got "your log"
}
