package main

import (
	"bytes"
	"context"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/poll"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
)

// A spy is a listener that remembers the memory that its connections read into.
type spy struct {
	*xnet.Listener
	filled [][]byte
}

func (s *spy) Accept() (net.Conn, error) { return s.AcceptContext(context.Background()) }

func (s *spy) AcceptContext(ctx context.Context) (net.Conn, error) {
	c, err := s.Listener.Accept(ctx)
	return spiedConn{c, s}, err
}

type spiedConn struct {
	*xnet.Conn
	spy *spy
}

func (c spiedConn) NetConn() net.Conn { return c.Conn }

func (c spiedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.spy.filled = append(c.spy.filled, p[:n])
	return n, err
}

// The simulated disk takes its bytes when a write ends. While one is under way, this
// test overwrites the memory that the socket filled. Whatever of that reaches the
// file was never copied.
func TestRecordGoesFromSocketToFileWithNoCopy(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		inner, err := server.Listen(p, "")
		ok(t, err)
		s := &spy{Listener: inner}
		ln, err := xnet.WrapListener(s)
		ok(t, err)
		c := dial(p, t, startServer(t, p, server.Config{Listener: ln, Dir: "data", Partitions: 1}))
		defer c.Close()

		// Until a frame is known to be large, its start is read into a shared block of
		// 16 KiB, and moved from there.
		for i, try := range []struct{ size, mayCopy int }{{1000, 0}, {64 << 10, 16 << 10}, {64 << 10, 0}, {1 << 20, 0}} {
			marker := bytes.Repeat([]byte{byte('A' + i)}, 8)
			s.filled = nil
			_, err := proc.Spawn(p, func(p *proc.Proc) error {
				err := p.Sleep(time.Nanosecond) // only the disk takes time
				for _, b := range s.filled {
					copy(b, bytes.ReplaceAll(b, []byte("-"), marker[:1]))
				}
				return err
			})
			ok(t, err)
			_, err = c.Produce(p, 0, bytes.Repeat([]byte("-"), try.size))
			ok(t, err)

			f, err := aio.Open(p, "data/0/00000000000000000000.wal", os.O_RDONLY, 0)
			ok(t, err)
			data := make([]byte, 2<<20)
			n, _ := f.ReadAt(p, data, 0)
			f.Close()
			if copied := try.size - 8*bytes.Count(data[:n], marker); copied > try.mayCopy {
				t.Errorf("record %d: %d of %d bytes were copied", i, copied, try.size)
			}
		}
		return nil
	}, sim.WithSeeds(1), sim.WithDiskLatency(time.Second))
}

func TestFetchStaysInTheKernel(t *testing.T) {
	if !poll.Supported {
		t.Skip("only Linux has the kernel's path")
	}
	looptest.Run(t, func(p *proc.Proc) {
		ln, err := server.Listen(p, "")
		ok(t, err)
		defer ln.Close()
		tree, conns := server.Tree(server.Config{Listener: ln, Dir: t.TempDir(), Partitions: 1}), make(chan *xnet.Conn, 1)
		child := &tree.Children[slices.IndexFunc(tree.Children, func(c sup.Child) bool { return c.Name == "kaka.listener" })]
		listener := child.Spec.(xnet.Server)
		session := listener.Conn
		listener.Conn = func(c *xnet.Conn) proc.Spec {
			conns <- c
			return session(c)
		}
		child.Spec = listener
		pid := looptest.Start(t, p, tree)

		c, record := dial(p, t, ln.Addr().String()), bytes.Repeat([]byte("record"), 50_000)
		defer c.Close()
		_, err = c.Produce(p, 0, record)
		ok(t, err)
		got, _, err := c.Fetch(p, 0, 0)
		ok(t, err)
		looptest.Equal(t, bytes.Equal(got[0], record), true)
		pid.Stop(nil)
		ok(t, pid.Wait(p))
		looptest.Equal(t, (<-conns).SendFileStats(), xnet.Transfer{Direct: int64(8 + len(record) + 24)})
	})
}
