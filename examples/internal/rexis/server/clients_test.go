package server

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

func runTool(t *testing.T, tool, addr, input string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), looptest.Patience)
	defer cancel()
	host, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(ctx, testenv.Need(t, tool), append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, out)
	}
	return string(out)
}

func TestRedisCLI(t *testing.T) {
	addr := serve(t, t.Context(), Config{})
	looptest.Equal(t, runTool(t, "redis-cli", addr, "", "set", "k", "a b"), "OK\n")
	looptest.Equal(t, runTool(t, "redis-cli", addr, "get k\nrpush l x y\nlrange l 0 -1\n"), "a b\n2\nx\ny\n")
	if out := runTool(t, "redis-cli", addr, strings.Repeat(encode("incr", "n"), 5000), "--pipe"); !strings.Contains(out, "errors: 0, replies: 5000") {
		t.Error(out)
	}
}

func TestRedisBenchmark(t *testing.T) {
	addr := serve(t, t.Context(), Config{})
	for _, pipeline := range []string{"1", "10"} {
		out := runTool(t, "redis-benchmark", addr, "", "--csv", "-n", fmt.Sprint(scaled(500)), "-c", "10", "-P", pipeline, "-t", "ping,set,get,incr,lpush,rpush,lpop,rpop,hset,lrange_100")
		if strings.Count(out, "\n") != 13 || strings.Contains(out, "WARNING") {
			t.Error(out)
		}
	}
	dial(t, t.Context(), addr).want(bulkOf(fmt.Sprint(2*scaled(500))), "get", "counter:__rand_int__")
}

func TestGoRedis(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), looptest.Patience)
	defer cancel()
	c := redis.NewClient(&redis.Options{Addr: serve(t, ctx, Config{}), ReadTimeout: looptest.Patience})
	defer c.Close()
	want := func(cmd redis.Cmder, text string) {
		t.Helper()
		looptest.OK(t, cmd.Err())
		looptest.Equal(t, cmd.String(), text)
	}
	want(c.Set(ctx, "k", "v", time.Hour), "set k v ex 3600: OK")
	want(c.SetNX(ctx, "k", "w", time.Hour), "set k w ex 3600 nx: false")
	want(c.SetNX(ctx, "j", "w", 0), "set j w nx: true")
	want(c.MGet(ctx, "k", "none"), "mget k none: [v <nil>]")
	want(c.RPush(ctx, "l", 1, 2, 3), "rpush l 1 2 3: 3")
	want(c.LPopCount(ctx, "l", 2), "lpop l 2: [1 2]")
	want(c.HSet(ctx, "h", "f", "x"), "hset h f x: 1")
	want(c.Expire(ctx, "h", time.Hour), "expire h 3600: true")
	looptest.Is(t, c.Get(ctx, "none").Err(), redis.Nil)

	sub := c.Subscribe(ctx, "news")
	defer sub.Close()
	_, err := sub.Receive(ctx)
	looptest.OK(t, err)
	want(c.Publish(ctx, "news", "hello"), "publish news hello: 1")
	m, err := sub.ReceiveMessage(ctx)
	looptest.OK(t, err)
	looptest.Equal(t, m.Payload, "hello")

	// A pipeline is written whole before any reply is read, and this one overfills the kernel.
	word := strings.Repeat("w", 20_000)
	replies, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i := range scaled(1000) {
			p.Echo(ctx, fmt.Sprint(word, i))
		}
		return nil
	})
	looptest.OK(t, err)
	looptest.Equal(t, replies[len(replies)-1].(*redis.StringCmd).Val(), fmt.Sprint(word, scaled(1000)-1))
}
