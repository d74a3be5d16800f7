package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
)

const loopback = "127.0.0.1"

// A server is a client's handle on the child process that it measures.
type server struct {
	addr  string
	in    io.Writer
	out   *bufio.Reader
	conns []*net.TCPConn
}

func runClient(client func(*round, *server) error, r *round, s *server) error {
	var port int
	if err := scanLine(s.out, &port); err != nil {
		return err
	}
	s.addr = net.JoinHostPort(loopback, strconv.Itoa(port))
	defer func() {
		for _, c := range s.conns {
			_ = c.SetLinger(0) // or a run leaves 200,000 sockets in TIME_WAIT
			c.Close()
		}
	}()
	return client(r, s)
}

// dial returns a connection that stays open until the round ends.
func (s *server) dial() (net.Conn, error) {
	c, err := net.Dial("tcp", s.addr)
	if err == nil {
		s.conns = append(s.conns, c.(*net.TCPConn))
	}
	return c, err
}

// usage is what a server holds.
type usage struct{ bytes, goroutines float64 }

func (s *server) usage() (u usage, err error) {
	if _, err := fmt.Fprintln(s.in); err != nil {
		return u, err
	}
	err = scanLine(s.out, &u.bytes, &u.goroutines)
	return u, err
}

// serve is the child's side. It returns when the client has finished.
func serve(addr net.Addr) error {
	fmt.Println(addr.(*net.TCPAddr).Port)
	in := bufio.NewScanner(os.Stdin)
	for in.Scan() {
		fmt.Println(liveBytes(), runtime.NumGoroutine())
	}
	return in.Err()
}
