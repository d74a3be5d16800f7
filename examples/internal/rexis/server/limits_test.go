package server

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// simulate runs f beside a server, in virtual time and with a check for leaked buffers.
func simulate(t *testing.T, cfg Config, f func(p *proc.Proc, connect func() *peer), opts ...sim.Option) {
	sim.Test(t, func(p *proc.Proc) error {
		addr := serve(t, p, cfg)
		f(p, func() *peer { return dial(t, p, addr) })
		return nil
	}, append([]sim.Option{sim.WithSeeds(2), sim.WithLeakCheck()}, opts...)...)
}

func memoryUsed(t testing.TB, ctx context.Context, l *xtc.Loop) (used int64) {
	looptest.OK(t, svr.Inspect(ctx, proc.Named(l, ShardName(0)), func(t *table) { used = t.memory.used.Load() }))
	return used
}

func TestMemoryLimit(t *testing.T) {
	const limit = 20_000
	simulate(t, Config{Shards: 3, MaxMemory: limit}, func(p *proc.Proc, connect func() *peer) {
		c, big := connect(), strings.Repeat("v", 6000)
		c.want("+OK", "set", "s", big)
		c.want(":2", "rpush", "l", big, "x")
		c.want(":1", "hset", "h", "f", big)
		before := memoryUsed(t, p, p.Loop())
		for _, words := range [][]string{{"set", "t", big}, {"set", "s", big + big}, {"lpush", "l", "x", big}, {"hset", "h", "g", "x", "i", big}, {"subscribe", big}} {
			c.want("-OOM", words...)
		}
		looptest.Equal(t, memoryUsed(t, p, p.Loop()), before)
		c.want("+OK", "set", "s", big, "px", "10") // no larger than before
		c.want(encode(big, "x"), "lrange", "l", "0", "-1")
		c.want("$-1", "hget", "h", "g")
		c.want("*2", "lpop", "l", "5")
		c.want(":1", "hdel", "h", "f")
		c.want("*3", "subscribe", big)
		c.Close()

		greedy := connect()
		_, _ = io.WriteString(greedy, encode("echo", strings.Repeat("x", 1<<20))) // it is cut off
		greedy.rest()
		looptest.OK(t, p.Sleep(2*sweepEvery))
		looptest.Equal(t, memoryUsed(t, p, p.Loop()), 0)
	})
}

// The budget is only of use if the heap keeps to it.
func TestChargesCoverTheHeap(t *testing.T) {
	if testenv.Race {
		t.Skip("it has one goroutine")
	}
	for name, op := range map[string]func(t *table, word []byte){
		"strings": func(t *table, w []byte) { t.set(w, [][]byte{w, []byte("ex"), []byte("100")}) },
		"lists":   func(t *table, w []byte) { push(back)(t, w, [][]byte{w}) },
		"hashes":  func(t *table, w []byte) { t.hset(w, [][]byte{w, w}) },
		"items":   func(t *table, w []byte) { push(back)(t, nil, [][]byte{w}) },
		"fields":  func(t *table, w []byte) { t.hset(nil, [][]byte{w, w}) },
	} {
		tab, before := &table{memory: &budget{limit: 1 << 30}, keys: newIndex()}, looptest.Heap()
		for i := range 20_000 {
			op(tab, fmt.Append(nil, i))
		}
		if heap := looptest.Heap() - before; heap > tab.used {
			t.Errorf("%s take %d bytes and are charged %d", name, heap, tab.used)
		}
		runtime.KeepAlive(tab)
	}
}

func TestClientAndRequestLimits(t *testing.T) {
	simulate(t, Config{MaxClients: 1, MaxRequest: 100, Idle: time.Second}, func(p *proc.Proc, connect func() *peer) {
		c := connect()
		c.want("$79", "echo", strings.Repeat("x", 79))
		looptest.Equal(t, connect().rest(), "-ERR max number of clients reached\r\n")
		c.want("-ERR Protocol error: too big request", "echo", strings.Repeat("x", 80))
		looptest.Equal(t, c.rest(), "")
		sim.Settle(p)
		looptest.Equal(t, connect().rest(), "") // let in, and dropped for its silence
	})
	for _, cfg := range []Config{{Shards: -1}, {Shards: 1025}, {MaxMemory: -1}, {MaxClients: -1}, {MaxRequest: 1<<30 + 1}, {MaxOutput: -1}, {Stall: -1}} {
		_, err := cfg.Listen(t.Context(), "")
		looptest.Is(t, err, xtc.ErrInvalid)
	}
}

func TestClientThatDoesNotReadIsPausedThenDropped(t *testing.T) {
	simulate(t, Config{MaxOutput: 100_000, Stall: 10 * time.Second}, func(p *proc.Proc, connect func() *peer) {
		c, value := connect(), strings.Repeat("v", 10_000)
		c.want("+OK", "set", "k", value)
		flood := strings.Repeat("GET k\n", 100) + "INCR n\n"
		slow := connect()
		slow.send(flood)
		looptest.OK(t, p.Sleep(5*time.Second))
		c.want("$-1", "get", "n")
		for range 100 {
			looptest.Equal(t, slow.next() == bulkOf(value), true)
		}
		looptest.Equal(t, slow.next(), ":1\r\n")

		slow.send(flood)
		looptest.OK(t, p.Sleep(11*time.Second))
		c.want(bulkOf("1"), "get", "n")
		looptest.Equal(t, len(pg.Named(p.Loop(), Clients).Members()), 1)
	})
}

func TestSlowSubscriberIsDroppedAlone(t *testing.T) {
	simulate(t, Config{MaxOutput: 50_000}, func(_ *proc.Proc, connect func() *peer) {
		pub, slow, quick := connect(), connect(), connect()
		slow.want("*3", "subscribe", "c")
		quick.want("*3", "subscribe", "c")
		var all, count string
		for i := range 30 {
			text := strings.Repeat(fmt.Sprint(i%10), 10_000)
			count = pub.do("publish", "c", text)
			looptest.Equal(t, quick.next() == encode("message", "c", text), true)
			all += encode("message", "c", text)
		}
		looptest.Equal(t, count, ":1\r\n")
		looptest.Equal(t, strings.HasPrefix(all, slow.rest()), true) // it saw no gap
	})
}

func TestKeysExpire(t *testing.T) {
	simulate(t, Config{Shards: 1}, func(p *proc.Proc, connect func() *peer) {
		c := connect()
		c.want("+OK", "set", "a", "1", "px", "2400")
		c.want(":2", "incr", "a")
		c.want(":2\r", "ttl", "a")
		looptest.OK(t, p.Sleep(2400*time.Millisecond))
		c.want(":1", "exists", "a")
		looptest.OK(t, p.Sleep(time.Millisecond))
		c.want(":-2", "ttl", "a")

		const keys = 2*sweepKeys + 1
		var stream strings.Builder
		for i := range keys {
			fmt.Fprintf(&stream, "SET %d v PX %d\n", i, 1+i%100)
		}
		c.send(stream.String())
		for range keys {
			c.next()
		}
		looptest.OK(t, p.Sleep(sweepEvery))
		looptest.Equal(t, memoryUsed(t, p, p.Loop()), 0)
	})
}
