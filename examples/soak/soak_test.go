package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestPlantedFaultsAreFound(t *testing.T) {
	if testenv.Race {
		t.Skip("too slow under the race detector")
	}
	var kept [][]byte
	p := plan{length: 400 * time.Millisecond, rounds: 4}
	p.afterRound = func() {
		kept = append(kept, make([]byte, 2<<20))
		for range 8 {
			go func() { <-t.Context().Done() }()
			f, err := os.Open(os.DevNull)
			looptest.OK(t, err)
			t.Cleanup(func() { f.Close() })
		}
	}
	// A client of each store remembers a write that the store does not have.
	p.beforeAudit = func(s *service) {
		switch c := s.clients[0].(type) {
		case *setter:
			c.keys[0].sent++
			c.keys[0].acked = c.keys[0].sent
		case *producer:
			c.acked += 2
		}
	}
	var out strings.Builder
	err := p.run(t.Context(), &out)
	wants := []string{"heap, KiB: grew", "goroutines: grew", "rexis: audit: " + errLost.Error(), "kaka: audit: " + errLost.Error()}
	if runtime.GOOS != "windows" {
		wants = append(wants, "descriptors: grew")
	}
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q is not among\n%v\n%s", want, err, &out)
		}
	}
	// So short a run may miss a kind of fault, but nothing else may go wrong.
	for line := range strings.Lines(fmt.Sprint(err)) {
		if !slices.ContainsFunc(append(wants, " had no "), func(want string) bool { return strings.Contains(line, want) }) {
			t.Error(line)
		}
	}
	runtime.KeepAlive(kept)
}

func TestWrongEchoIsFound(t *testing.T) {
	s := newRexis(plan{length: time.Minute, rounds: 4}) // it answers, but not with an echo
	looptest.OK(t, s.start(t.Context(), func(err error) { t.Error(err) }))
	defer func() { looptest.OK(t, s.stop()) }()
	var c echoer
	looptest.OK(t, c.dial(s.addr))
	defer c.Close()
	looptest.Is(t, c.echo([]byte("PING\r\n")), errLost)
}

func TestFaultThatNeverHappenedFails(t *testing.T) {
	err := reportCounts(io.Discard, []*service{newTnt(plan{rounds: 4}, false)}, time.Second)
	for _, want := range []string{"answered request", "connection", "stalled client", "silent client", "garbage", "kill of a listener"} {
		looptest.Equal(t, strings.Contains(fmt.Sprint(err), "tnt had no "+want), true)
	}
}

func TestWarmUpAndSpikesAreNoLeak(t *testing.T) {
	cold, warm, spike := sample{100, 5, 10}, sample{5000, 15, 40}, sample{9000, 99, 99}
	looptest.OK(t, reportGrowth(io.Discard, []sample{cold, cold, warm, spike, spike, warm, warm, spike}))
}
