package main

import (
	"io"
	"net"
	"testing"

	"github.com/goxtc/goxtc/examples/internal/maintest"
	"github.com/goxtc/goxtc/examples/internal/tnt/server"
	"github.com/goxtc/goxtc/internal/looptest"
)

func TestMain(m *testing.M) { maintest.Main(m, main) }

func TestEchoesUntilSIGTERM(t *testing.T) {
	args := []string{"-maxclients", "5"}
	if server.ProbeRing(t.Context()) == nil {
		args = append(args, "-uring")
	}
	addr, terminate := maintest.Serve(t, args...)
	c, err := net.Dial("tcp", addr)
	looptest.OK(t, err)
	defer c.Close()
	_, err = io.WriteString(c, "hello")
	looptest.OK(t, err)
	_, err = io.ReadFull(c, make([]byte, 1))
	looptest.OK(t, err)
	terminate()
	rest, err := io.ReadAll(c)
	looptest.OK(t, err)
	looptest.Equal(t, string(rest), "ello")
}
