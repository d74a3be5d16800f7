package xtls

import (
	"net"
	"testing"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
)

// A tally counts the writes to a stream, and fails them once broken is set.
type tally struct {
	net.Conn
	writes int
	broken error
}

func (c *tally) Write(p []byte) (int, error) {
	if c.writes++; c.broken != nil {
		return 0, c.broken
	}
	return c.Conn.Write(p)
}

func TestRecordsShareAWrite(t *testing.T) {
	ca := testcert.New(t)
	l := asClient.link(t, ca.Client(), ca.Server())
	c := l.NetConn().(*conn)
	under := &tally{Conn: c.Conn}
	c.Conn = under
	// The first of these meet the small records with which crypto/tls begins.
	for _, size := range []int{9*fullRecord + 1, 1, fullRecord, fullRecord + 1, 2 * fullRecord, 5*fullRecord - 1} {
		pass(t, l, l.peer, noise(size))
	}
	under.writes = 0
	pass(t, l, l.peer, noise(8*fullRecord))
	looptest.Equal(t, under.writes, 2)

	under.broken = net.ErrClosed
	_, err := l.Write(noise(2 * fullRecord))
	is(t, err, net.ErrClosed)
}
