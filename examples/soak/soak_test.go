package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// So short a run may miss a kind of fault, which is the only failure that it may have.
func TestHealthyRun(t *testing.T) {
	var out strings.Builder
	err := plan{length: 600 * time.Millisecond, rounds: 4}.run(t.Context(), &out)
	for line := range strings.Lines(fmt.Sprint(err)) {
		if err != nil && !strings.Contains(line, " had no ") {
			t.Fatalf("%v\n%s", err, &out)
		}
	}
}

func TestPlantedFaultsAreFound(t *testing.T) {
	var kept [][]byte
	p := plan{length: 600 * time.Millisecond, rounds: 4}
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
