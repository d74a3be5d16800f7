package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/testcert"
)

const (
	childEnv  = "XTC_BENCH_SINK"
	listening = "Listening on "
	sinkName  = "sink.invalid"
	maxJobs   = 8
)

// startSink starts a sink in a process of its own, so that its CPU time is not
// taken for the sender's.
func startSink(stderr io.Writer) (addr string, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return "", nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), childEnv+"=1"), stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return "", nil, err
	}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, err
	}
	stop = func() {
		in.Close()
		_ = cmd.Wait() // it has said on stderr what went wrong
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		stop()
		return "", nil, fmt.Errorf("starting the sink: %w", err)
	}
	return strings.TrimSpace(strings.TrimPrefix(line, listening)), stop, nil
}

// runChildIfAsked is a sink until its input ends, if startSink started this process.
func runChildIfAsked() {
	if os.Getenv(childEnv) == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	fmt.Fprintln(os.Stderr, runSink(context.Background(), "127.0.0.1:0", os.Stdout, os.Stderr))
	os.Exit(1)
}

// A sink does its I/O with the standard library, so it is the same for every path.
type sink struct {
	cert tls.Certificate

	mu     sync.Mutex
	latest receipt
	frame  []byte // the last one fed
}

func runSink(ctx context.Context, addr string, stdout, stderr io.Writer) error {
	s := &sink{cert: testcert.New(nil).Issue(sinkName)}
	ln, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer ln.Close()
	defer context.AfterFunc(ctx, func() { ln.Close() })()
	fmt.Fprintf(stdout, "%s%s\n", listening, ln.Addr())
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for slots := make(chan struct{}, maxJobs); ; {
		slots <- struct{}{}
		c, err := ln.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		jobs.Go(func() {
			defer func() { <-slots }()
			defer c.Close()
			defer context.AfterFunc(ctx, func() { c.Close() })()
			if err := s.serve(c); err != nil {
				fmt.Fprintf(stderr, "sink: %s: %v\n", c.RemoteAddr(), err)
			}
		})
	}
}

func (s *sink) serve(c net.Conn) error {
	var req request
	if err := c.SetDeadline(time.Now().Add(maxBudget + patience)); err != nil {
		return err
	}
	if err := binary.Read(c, binary.BigEndian, &req); err != nil {
		return err
	}
	if req.Version != version || req.Job > report || req.Size > maxSize {
		return fmt.Errorf("not a request of this version: %+v", req)
	}
	var frame []byte
	if req.Job == feed { // made before the answer, after which the sender's clock runs
		frame = s.frameOf(int(req.Size))
	}
	der := s.cert.Certificate[0]
	if _, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(der))), der...)); err != nil {
		return err
	}
	switch req.Job {
	case feed:
		for end := time.Now().Add(req.Budget); ; {
			if _, err := c.Write(frame); err != nil || time.Now().After(end) {
				return err
			}
		}
	case report:
		s.mu.Lock()
		latest := s.latest
		s.mu.Unlock()
		return binary.Write(c, binary.BigEndian, latest)
	case swallowTLS:
		c = tls.Server(c, &tls.Config{Certificates: []tls.Certificate{s.cert}})
		defer c.Close()
	}
	return s.swallow(c, req)
}

func (s *sink) frameOf(size int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.frame) != prefixLen+size {
		s.frame = newFrame(size)
	}
	return s.frame
}

func (s *sink) swallow(c net.Conn, req request) error {
	got, buf := receipt{Round: req.Round}, make([]byte, 256<<10)
	for i := 0; i < probes && req.Job != swallowOnly; i++ {
		if _, err := io.CopyBuffer(&got, io.LimitReader(c, prefixLen+int64(req.Size)), buf); err != nil {
			return err
		}
		if _, err := c.Write([]byte{0}); err != nil {
			return err
		}
	}
	_, err := io.CopyBuffer(&got, struct{ io.Reader }{c}, buf) // WriteTo would ignore buf
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest = got
	return err
}
