package server

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func TestKillsLoseNothingThatWasAcknowledged(t *testing.T) {
	simulate(t, Config{Shards: 2}, func(p *proc.Proc, connect func() *peer) {
		acked, keys := map[string]int{}, []string{"a", "b", "c", "d"}
		for range 10 {
			c, victims := connect(), pg.Named(p.Loop(), Clients).Members()
			for _, name := range []string{ShardName(0), ShardName(1), Listener} {
				pid, _ := proc.Whereis(p.Loop(), name)
				victims = append(victims, pid)
			}
			_, _ = io.WriteString(c, strings.Repeat("INCR a\nINCR b\nINCR c\nINCR d\n", 5)+"QUIT\n")
			looptest.OK(t, p.Sleep(time.Duration(sim.Rand(p).IntN(3))*time.Millisecond))
			append(victims, pg.Named(p.Loop(), Clients).Members()...)[sim.Rand(p).IntN(len(victims))].Kill()
			for i, line := range strings.Split(c.rest(), "\r\n") {
				if n, err := strconv.Atoi(strings.TrimPrefix(line, ":")); err == nil {
					if key := keys[i%4]; n <= acked[key] {
						t.Errorf("%s became %d after %d", key, n, acked[key])
					}
					acked[keys[i%4]] = n
				}
			}
		}
		looptest.Equal(t, len(acked), len(keys))
	}, sim.WithSeeds(scaled(30)), sim.WithNetShortIO(0.3), sim.WithNetLatency(time.Millisecond), sim.WithDelays(0.1, time.Millisecond))
}

func TestPanicEmptiesOneShard(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		c := dial(t, p, serve(t, p, Config{Shards: 2}))
		exists := []string{"exists"}
		for i := range 20 {
			c.want("+OK", "set", fmt.Sprint(i), "v")
			exists = append(exists, fmt.Sprint(i))
		}
		_, err := run.Call(p, proc.Named(p.Loop(), ShardName(0)), []job{{op: func(*table, []byte, [][]byte) reply { panic("a bug") }}})
		looptest.Is(t, err, xtc.ErrNoProc)
		left, err := strconv.Atoi(strings.Trim(c.do(exists...), ":\r\n"))
		if err != nil || left == 0 || left == 20 {
			t.Errorf("%d keys are left: %v", left, err)
		}
		looptest.Equal(t, c.do(append([]string{"del"}, exists[1:]...)...), fmt.Sprintf(":%d\r\n", left))
		looptest.Equal(t, memoryUsed(t, p, p.Loop()), 0)
	})
}

// A pipeline writes a and then b, on other shards, so nobody may find b ahead of a.
func TestPipelineTakesEffectInOrder(t *testing.T) {
	addr := serve(t, t.Context(), Config{Shards: 8})
	writer, reader := dial(t, t.Context(), addr), dial(t, t.Context(), addr)
	rounds := scaled(5000)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		_, err := io.WriteString(writer, strings.Repeat("INCR a\nINCR b\n", rounds)+"QUIT\n")
		_, drained := io.Copy(io.Discard, writer)
		if err := errors.Join(err, drained); err != nil {
			t.Error(err)
		}
	})
	number := func() int {
		_, digits, _ := strings.Cut(reader.next(), "\n")
		n, _ := strconv.Atoi(strings.TrimSpace(digits))
		return n
	}
	eventually(t, "the last write", func() (done bool) {
		reader.send(strings.Repeat("GET b\nGET a\n", 100))
		for range 100 {
			b, a := number(), number()
			if done = b == rounds; a < b {
				t.Fatalf("b is %d while a is %d", b, a)
			}
		}
		return done
	})
}

// Whatever a client sends, no process crashes, and once its keys are gone so is its memory.
func FuzzSession(f *testing.F) {
	f.Add("SET k v EX 1 GET\nRPUSH l a b\nLRANGE l -9 9\nLPOP l 1\nHSET h a b\nHDEL h a\nINCR n\nEXPIRE n 5 NX\nMGET k l\n")
	f.Add(encode("subscribe", "c") + "PING\nUNSUBSCRIBE\nPUBLISH c 'x'\n*1\r\n$9")
	f.Fuzz(func(t *testing.T, stream string) {
		simulate(t, Config{Shards: 1}, func(p *proc.Proc, connect func() *peer) {
			shard, _ := proc.Whereis(p.Loop(), ShardName(0))
			c := connect()
			c.want("+PONG", "ping")
			p.Monitor(pg.Named(p.Loop(), Clients).Members()[0])
			_, _ = io.WriteString(c, stream) // the server may hang up
			_ = c.CloseWrite(p)
			c.rest()
			looptest.OK(t, looptest.Recv[proc.Down](t, p).Reason)
			_, err := run.Call(p, shard, []job{{op: func(t *table, _ []byte, _ [][]byte) reply {
				for i := 0; t.keys.n > 0; i++ {
					if e := *t.keys.bucket(uint32(i)); e != nil {
						t.remove(e)
					}
				}
				return okay
			}}})
			looptest.OK(t, err)
			looptest.Equal(t, memoryUsed(t, p, p.Loop()), 0)
		}, sim.WithSeeds(1))
	})
}
