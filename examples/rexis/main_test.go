package main

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/examples/internal/maintest"
	"github.com/goxtc/goxtc/internal/looptest"
)

func TestMain(m *testing.M) { maintest.Main(m, main) }

func TestSIGTERMSendsTheRepliesThatAreOwed(t *testing.T) {
	addr, terminate := maintest.Serve(t)
	c, err := net.Dial("tcp", addr)
	looptest.OK(t, err)
	defer c.Close()
	const gets = 400 // more replies than the kernel holds
	value := strings.Repeat("v", 50_000)
	for _, request := range []string{"SET k " + value + "\r\n", strings.Repeat("GET k\r\n", gets)} {
		_, err = io.WriteString(c, request)
		looptest.OK(t, err)
		_, err = io.ReadFull(c, make([]byte, 5))
		looptest.OK(t, err)
	}
	ended := make(chan struct{})
	go func() { terminate(); close(ended) }()
	rest, err := io.ReadAll(c)
	<-ended
	looptest.OK(t, err)
	looptest.Equal(t, string(rest) == strings.Repeat("$50000\r\n"+value+"\r\n", gets)[5:], true)
}
