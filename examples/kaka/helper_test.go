package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

// With this variable set, the test binary is kaka.
const beKaka = "KAKA_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(beKaka) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

var ok, is = looptest.OK, looptest.Is

// startServer serves c from p's loop, on a free port unless c has a listener.
func startServer(t *testing.T, p *proc.Proc, c server.Config) (addr string) {
	if c.Listener == nil {
		var err error
		c.Listener, err = server.Listen(p, "")
		ok(t, err)
	}
	tree := looptest.Start(t, p, server.Tree(c))
	p.AtExit(func(error) {
		tree.Stop(nil)
		_ = tree.Wait(context.WithoutCancel(p))
		c.Listener.Close()
	})
	return c.Listener.Addr().String()
}

func dial(ctx context.Context, t *testing.T, addr string) *client.Client {
	c, err := client.Dial(ctx, addr)
	ok(t, err)
	return c
}

const partitions = 2

type place struct {
	partition uint16
	index     uint64
}

// A ledger holds what clients have sent, and what they have been promised.
type ledger struct {
	mu       sync.Mutex
	sent     map[string]bool
	promised map[place]string
	broken   error
}

func newLedger() *ledger { return &ledger{sent: map[string]bool{}, promised: map[place]string{}} }

// promise notes records that were acknowledged or fetched.
func (l *ledger) promise(at place, records [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range records {
		if old, taken := l.promised[at]; taken && old != string(r) || !l.sent[string(r)] {
			l.broken = fmt.Errorf("%+v is %.20q, which was never sent or replaces %.20q", at, r, old)
		}
		l.promised[at] = string(r)
		at.index++
	}
}

// produce sends a batch of new records, most of which span sectors.
func (l *ledger) produce(ctx context.Context, c *client.Client, rng *rand.Rand) (at place, err error) {
	batch := make([][]byte, 1+rng.IntN(3))
	l.mu.Lock()
	for i := range batch {
		record := fmt.Sprint(len(l.sent), strings.Repeat("x", rng.IntN(1200)))
		batch[i], l.sent[record] = []byte(record), true
	}
	l.mu.Unlock()
	at.partition = uint16(rng.IntN(partitions))
	if at.index, err = c.Produce(ctx, at.partition, batch...); err == nil {
		l.promise(at, batch)
	}
	return at, err
}

// audit reads every partition, once all producers have ended.
func (l *ledger) audit(ctx context.Context, addr string) error {
	c, err := client.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer c.Close()
	var ends [partitions]uint64
	for i := range ends {
		for more := true; more; {
			records, end, err := c.Fetch(ctx, uint16(i), ends[i])
			if err != nil {
				return err
			}
			l.promise(place{uint16(i), ends[i]}, records)
			ends[i] += uint64(len(records))
			more = ends[i] < end
		}
	}
	seen := map[string]bool{}
	for at, record := range l.promised {
		if at.index >= ends[at.partition] || seen[record] {
			return fmt.Errorf("%+v is lost or stored twice; the partitions end at %v", at, ends)
		}
		seen[record] = true
	}
	return l.broken
}
