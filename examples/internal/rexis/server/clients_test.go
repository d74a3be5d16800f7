package server

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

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
