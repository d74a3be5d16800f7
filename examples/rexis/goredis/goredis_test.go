// Package goredis tests rexis with the go-redis client. It is a module of its own, so that
// goxtc does not depend on that client.
package goredis

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/goxtc/goxtc/examples/internal/rexis/server"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

func serve(t *testing.T) (addr string) {
	var cfg server.Config
	ln, err := cfg.Listen(t.Context(), "")
	looptest.OK(t, err)
	t.Cleanup(func() { ln.Close() })
	looptest.Start(t, t.Context(), cfg.Tree(ln), proc.WithLoop(looptest.New(t)))
	return ln.Addr().String()
}

func TestGoRedis(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), looptest.Patience)
	defer cancel()
	c := redis.NewClient(&redis.Options{Addr: serve(t), ReadTimeout: looptest.Patience})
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
	const echoes = 1000
	word := strings.Repeat("w", 20_000)
	replies, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
		for i := range echoes {
			p.Echo(ctx, fmt.Sprint(word, i))
		}
		return nil
	})
	looptest.OK(t, err)
	looptest.Equal(t, replies[len(replies)-1].(*redis.StringCmd).Val(), fmt.Sprint(word, echoes-1))
}
