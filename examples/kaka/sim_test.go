package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
)

// Each seed runs producers against a server that twice loses its power, or only its
// processes. Then the faults end, and every record that was acknowledged or fetched
// must be in its place.
func TestNoAcknowledgedRecordIsLostInSimulation(t *testing.T) {
	// A simulation runs one goroutine at a time and drops its small heap with each seed.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	seeds := 200
	if testenv.Race {
		seeds = 15
	}
	s := &storm{t: t}
	sim.Test(t, s.run, append(faults(), sim.WithSeeds(seeds))...)
	t.Logf("%d batches acknowledged, %d refused by a failed log", s.acks, s.refusals)
	if os.Getenv("XTC_SIM_SEED")+os.Getenv("XTC_SIM_SEEDS") == "" && (s.acks < seeds || s.refusals == 0 && !testenv.Race) {
		t.Error("the faults are too harsh or too mild to show anything")
	}
}

func TestFaultsLeakNoBuf(t *testing.T) {
	seeds := 20
	if testenv.Race {
		seeds = 5
	}
	sim.Test(t, (&storm{t: t}).run, append(faults(), sim.WithSeeds(seeds), sim.WithLeakCheck())...)
}

func TestPartitionRecoversOnceAFullDiskHasRoom(t *testing.T) {
	const ballast = 20_000
	sim.Test(t, func(p *proc.Proc) error {
		f, err := aio.Open(p, "ballast", os.O_WRONLY|os.O_CREATE, 0o600)
		ok(t, err)
		defer f.Close()
		_, err = f.WriteAt(p, make([]byte, ballast), 0)
		ok(t, err)
		addr := startServer(t, p, server.Config{Dir: "data", Partitions: partitions, SegmentSize: 1500})
		c, book, rng := dial(p, t, addr), newLedger(), sim.Rand(p)
		defer c.Close()
		for refusals := 0; refusals < 10; {
			if _, err := book.produce(p, c, rng); err != nil {
				is(t, err, wal.ErrFailed)
				refusals++
			}
		}
		ok(t, book.audit(p, addr))
		ok(t, f.Truncate(p, 0))
		for partition := range uint16(partitions) {
			record := fmt.Sprint("room again in ", partition)
			book.sent[record] = true
			_, err := c.Produce(p, partition, []byte(record))
			ok(t, err)
		}
		return book.audit(p, addr)
	}, sim.WithSeeds(10), sim.WithDiskCapacity(ballast+10_000))
}

func faults() []sim.Option {
	return []sim.Option{
		sim.WithDiskLatency(time.Millisecond), sim.WithDiskShortIO(0.1), sim.WithDiskErrors(0.015),
		sim.WithDiskLoss(0.4), sim.WithDiskTearing(0.5),
		sim.WithNetLatency(200 * time.Microsecond), sim.WithNetShortIO(0.1), sim.WithNetResets(0.01),
		sim.WithNetPartitions(0.005, 2*time.Millisecond),
		sim.WithKills(0.002, func(_ proc.PID, name string) bool { return strings.HasPrefix(name, "kaka.") }),
	}
}

type storm struct {
	t              *testing.T
	acks, refusals int // over all seeds
}

func (s *storm) run(p *proc.Proc) error {
	ln, err := server.Listen(p, "")
	if err != nil {
		return err
	}
	defer ln.Close()
	addr, book, rng := ln.Addr().String(), newLedger(), sim.Rand(p)
	service := server.Tree(server.Config{Listener: ln, Dir: "data", Partitions: partitions, SegmentSize: 1500})
	service.MinBackoff = time.Millisecond

	for range 2 {
		tree, err := service.Start(p)
		if _, damaged := errors.AsType[*wal.DamageError](err); damaged {
			return err
		} else if err == nil {
			victims := []proc.PID{tree}
			for range 3 {
				victims = append(victims, looptest.Start(s.t, p, s.producer(addr, book)))
			}
			ok(s.t, p.Sleep(time.Duration(rng.Int64N(int64(9*time.Millisecond)))))
			for _, child := range service.Children { // so that none drains
				if pid, running := proc.Whereis(p.Loop(), child.Name); running {
					victims = append(victims, pid)
				}
			}
			for _, pid := range victims {
				pid.Kill()
			}
		}
		if rng.IntN(3) > 0 {
			sim.CrashDisk(p)
		}
		ok(s.t, tree.Wait(p))
	}
	sim.Calm(p)
	tree, err := service.Start(p)
	if err == nil {
		err = book.audit(p, addr)
		tree.Stop(nil)
	}
	return errors.Join(err, tree.Wait(p))
}

// producer produces, and sometimes fetches, until it is killed.
func (s *storm) producer(addr string, book *ledger) proc.Func {
	talk := func(p *proc.Proc, rng *rand.Rand) {
		c, err := client.Dial(p, addr)
		if err != nil {
			return
		}
		defer c.Close()
		for {
			at, err := book.produce(p, c, rng)
			if errors.Is(err, wal.ErrFailed) {
				s.refusals++
			}
			if err != nil {
				return
			}
			if s.acks++; rng.IntN(4) == 0 {
				records, _, _ := c.Fetch(p, at.partition, at.index) // none after a fault
				book.promise(at, records)
			}
		}
	}
	return func(p *proc.Proc) error {
		for rng := sim.Rand(p); ; {
			talk(p, rng)
			if err := p.Sleep(3 * time.Millisecond); err != nil {
				return err
			}
		}
	}
}
