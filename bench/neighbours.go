package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/bench/internal/machine"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func neighbours() []workload {
	return []workload{{
		name: "neighbours", about: "p99 answer of an HTTP handler beside a saturated loop", unit: milliseconds,
		size: 200, client: httpClient,
		entries: []entry{{name: goxtc, run: httpBesideLoop}},
		targets: []target{atMost(goxtc, 5)},
	}, {
		name: "neighbours-idle", about: "CPU used by a loop of 1,000 idle Handlers", unit: "% core",
		size:    500, // milliseconds
		entries: []entry{{name: goxtc, run: onLoop(idleCPU)}},
		// The measurement's own wake-up costs some of this.
		targets: []target{atMost(goxtc, 0.1)},
	}}
}

// httpClient is in another OS process, so that requests arrive through the
// server's network poller. Each answer tells how far the loop has got.
func httpClient(r *round, s *server) error {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	get := func() (progress int, err error) {
		resp, err := client.Get("http://" + s.addr)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		_, err = fmt.Fscanln(resp.Body, &progress)
		return progress, err
	}
	begin, err := get() // also connects
	if err != nil {
		return err
	}
	var waits []time.Duration
	for progress := begin; len(waits) < r.n || progress == begin; {
		if len(waits) > r.n+1000 {
			return errors.New("the loop stood still")
		}
		time.Sleep(time.Millisecond)
		asked := time.Now()
		if progress, err = get(); err != nil {
			return err
		}
		waits = append(waits, time.Since(asked))
	}
	r.value = p99(waits)
	return nil
}

// The loop is left running: the OS process ends with the round.
func httpBesideLoop(*round) error {
	loop := xtc.NewLoop()
	var progress atomic.Int64
	for range 4 * runtime.GOMAXPROCS(0) {
		if err := rally(loop, &progress); err != nil {
			return err
		}
	}
	l, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return err
	}
	defer l.Close()
	go func() {
		_ = http.Serve(l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, progress.Load())
		})) // the client reports a failure
	}()
	return serve(l.Addr())
}

// rally starts two Handlers that play pingpong for ever.
func rally(loop *xtc.Loop, progress *atomic.Int64) error {
	peer, err := proc.Handler(pong).Start(context.Background(), proc.WithLoop(loop))
	if err != nil {
		return err
	}
	pinger, err := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		defer m.Release()
		if getCount(m.Bytes())%1024 == 0 {
			progress.Add(1)
		}
		return p.Send(peer, m.Bytes())
	}).Start(context.Background(), proc.WithLoop(loop))
	if err != nil {
		return err
	}
	ball := newPayload(0)
	return pinger.Send(ball[:])
}

func idleCPU(p *proc.Proc, r *round) error {
	var answered sync.WaitGroup
	pids := make([]proc.PID, 1000)
	answered.Add(len(pids))
	if err := startAll(p, pids, answering(&answered)); err != nil {
		return err
	}
	if err := sendAll(p, pids, nil); err != nil {
		return err
	}
	answered.Wait()
	window := time.Duration(r.n) * time.Millisecond
	time.Sleep(window / 4) // for workers to park
	before, err1 := machine.CPUTime()
	time.Sleep(window)
	after, err2 := machine.CPUTime()
	r.value = 100 * float64(after-before) / float64(window)
	return errors.Join(err1, err2)
}
