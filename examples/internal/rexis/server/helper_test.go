package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scaled returns a count, or a fifth of it under the race detector.
func scaled(n int) int {
	if testenv.Race {
		return n / 5
	}
	return n
}

// serve starts a server on ctx's loop, or else on a new one.
func serve(t testing.TB, ctx context.Context, cfg Config) (addr string) {
	ln, err := cfg.Listen(ctx, "")
	looptest.OK(t, err)
	if p := proc.From(ctx); p != nil {
		tree := looptest.Start(t, p, cfg.Tree(ln))
		p.AtExit(func(error) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(p), looptest.Patience)
			defer cancel()
			if tree.Stop(nil); errors.Is(tree.Wait(ctx), context.DeadlineExceeded) {
				t.Error("the server did not stop")
			}
			ln.Close()
		})
	} else {
		t.Cleanup(func() { ln.Close() })
		looptest.Start(t, ctx, cfg.Tree(ln), proc.WithLoop(looptest.New(t)))
	}
	return ln.Addr().String()
}

// A peer is a client that sees replies as their very bytes.
type peer struct {
	t testing.TB
	*xnet.Conn
	r *bufio.Reader
}

func dial(t testing.TB, ctx context.Context, addr string) *peer {
	c, err := xnet.Dial(ctx, "tcp", addr, xnet.WithIdleTimeout(looptest.Patience))
	looptest.OK(t, err)
	if p := proc.From(ctx); p != nil {
		p.AtExit(func(error) { c.Close() })
	} else {
		t.Cleanup(func() { c.Close() })
	}
	return &peer{t, c, bufio.NewReader(c)}
}

func encode(words ...string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "*%d\r\n", len(words))
	for _, w := range words {
		b.WriteString(bulkOf(w))
	}
	return b.String()
}

func bulkOf(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }

func (c *peer) send(stream string) {
	c.t.Helper()
	_, err := io.WriteString(c, stream)
	looptest.OK(c.t, err)
}

func (c *peer) next() string {
	c.t.Helper()
	text, err := c.r.ReadString('\n')
	looptest.OK(c.t, err)
	n, _ := strconv.Atoi(strings.TrimSpace(text[1:]))
	switch {
	case text[0] == '$' && n >= 0:
		data := make([]byte, n+2)
		_, err = io.ReadFull(c.r, data)
		looptest.OK(c.t, err)
		text += string(data)
	case text[0] == '*':
		for range n {
			text += c.next()
		}
	}
	return text
}

func (c *peer) do(words ...string) string {
	c.t.Helper()
	c.send(encode(words...))
	return c.next()
}

// want checks the start of a command's reply.
func (c *peer) want(reply string, words ...string) {
	c.t.Helper()
	if got := c.do(words...); !strings.HasPrefix(got, reply) {
		c.t.Fatalf("%.40q: got %.80q, want %.80q", words, got, reply)
	}
}

// rest returns all that comes before the server hangs up.
func (c *peer) rest() string {
	c.t.Helper()
	data, err := io.ReadAll(c.r)
	if errors.Is(err, context.DeadlineExceeded) { // a reset is a hang-up too
		c.t.Fatal("the server did not hang up")
	}
	return string(data)
}

func eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for end := time.Now().Add(looptest.Patience); !cond(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
