package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/examples/internal/rexis/server"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/sup"
)

func newRexis(p plan) *service {
	const usual = 500
	cfg := server.Config{Shards: 4, MaxOutput: 256 << 10, Stall: p.limit(), Idle: p.limit()}
	shards := &victim{kind: "store", gap: time.Second}
	for i := range cfg.Shards {
		shards.names = append(shards.names, server.ShardName(i))
	}
	s := &service{name: "rexis", usual: usual, pace: paceOf(usual), victims: victims(server.Listener, shards)}
	// The echo backs up, and the subscription is left for the server to clear away.
	s.request = fmt.Appendf(nil, "*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nc\r\nPING %s\r\n", strings.Repeat("x", 8<<10))
	s.listen = func(ctx context.Context) (*xnet.Listener, sup.Tree, error) {
		ln, err := cfg.Listen(ctx, loopback)
		return ln, cfg.Tree(ln), err
	}
	setters := make([]setter, clients)
	for i := range setters {
		setters[i].id = i
		s.clients = append(s.clients, &setters[i])
	}
	s.verify = func(_ context.Context, addr string) error {
		for i := range setters {
			if err := setters[i].verify(addr); err != nil {
				return err
			}
		}
		return nil
	}
	return s
}

// A setter writes rising versions to keys of its own. A key must always hold the
// last version that was acknowledged, or one that was sent after it.
type setter struct {
	*net.TCPConn
	r    *bufio.Reader
	id   int
	keys [8]struct{ acked, sent int }
}

func (c *setter) dial(addr string) (err error) {
	c.TCPConn, err = dial(addr)
	c.r = bufio.NewReader(c.TCPConn)
	return err
}

// value has one length for each key, so that the data does not grow: from 10 bytes to
// beyond those that rexis sends by reference.
func (c *setter) value(key, version int) string {
	if version == 0 {
		return ""
	}
	return strings.Repeat(fmt.Sprintf("%09d.", version), 1+key*key*key*3/2)
}

func (c *setter) ask(rng *rand.Rand) error {
	key := rng.IntN(len(c.keys))
	k := &c.keys[key]
	switch rng.IntN(16) {
	case 0:
		_, err := c.do("PUBLISH c %d", c.id)
		return err
	case 1: // nobody asks for this one again, so the shard must sweep it
		_, err := c.do("SET brief.%d v PX 1", rng.Uint64())
		return err
	case 2, 3, 4, 5, 6, 7, 8:
		return c.expect(key, "GET %d.%d", c.id, key)
	}
	k.sent++
	err := c.expect(key, "SET %d.%d %s GET", c.id, key, c.value(key, k.sent))
	if err == nil {
		k.acked = k.sent
	}
	return err
}

// expect runs a command that answers with what key held.
func (c *setter) expect(key int, format string, args ...any) error {
	got, err := c.do(format, args...)
	if err != nil {
		return err
	}
	digits, _, _ := strings.Cut(got, ".")
	version, _ := strconv.Atoi(digits) // 0 if there is none
	if k := c.keys[key]; version < k.acked || version > k.sent || got != c.value(key, version) {
		return fmt.Errorf("%w: key %d.%d holds %.30q after version %d", errLost, c.id, key, got, k.acked)
	}
	return nil
}

// do returns the reply if it is a bulk string, of which ours have one line.
func (c *setter) do(format string, args ...any) (string, error) {
	_ = c.SetDeadline(time.Now().Add(patience)) // the write fails too
	if _, err := fmt.Fprintf(c, format+"\r\n", args...); err != nil {
		return "", err
	}
	line, err := c.r.ReadString('\n')
	switch {
	case err != nil:
		return "", err
	case line[0] == '-':
		return "", fmt.Errorf("the server says %q", line)
	case line[0] != '$' || line == "$-1\r\n":
		return "", nil
	}
	line, err = c.r.ReadString('\n')
	return strings.TrimSuffix(line, "\r\n"), err
}

func (c *setter) verify(addr string) error {
	if err := c.dial(addr); err != nil {
		return err
	}
	defer c.Close()
	for key := range c.keys {
		if err := c.expect(key, "GET %d.%d", c.id, key); err != nil {
			return err
		}
	}
	return nil
}
