package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/examples/kaka/client"
	"github.com/goxtc/goxtc/examples/kaka/server"
	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
)

// Each seed runs producers against a server that loses its power, or only its
// processes, three times. Then the faults end, the power fails once more, and
// every record that was acknowledged or fetched must be in its place.
func TestNoAcknowledgedRecordIsLostInSimulation(t *testing.T) {
	t.Parallel()
	seeds, acks, refusals := 2000, 0, 0
	if testenv.Race {
		seeds = 60
	}
	sim.Test(t, func(p *proc.Proc) error {
		ln, err := server.Listen(p, "")
		if err != nil {
			return err
		}
		defer ln.Close()
		addr, book, rng := ln.Addr().String(), newLedger(), sim.Rand(p)
		service := server.Tree(server.Config{Listener: ln, Dir: "data", Partitions: partitions, SegmentSize: 4096})
		service.MinBackoff = time.Millisecond

		for range 3 {
			tree, err := service.Start(p)
			if _, damaged := errors.AsType[*wal.DamageError](err); damaged {
				return err
			} else if err == nil {
				var producers [3]proc.PID
				for i := range producers {
					producers[i], err = proc.Spawn(p, func(p *proc.Proc) error {
						simProducer(p, addr, book, &acks, &refusals)
						return nil
					})
					ok(t, err)
				}
				ok(t, p.Sleep(time.Duration(rng.Int64N(int64(12*time.Millisecond)))))
				tree.Kill()
				for _, pid := range producers {
					pid.Kill()
				}
			}
			if rng.IntN(3) > 0 {
				sim.CrashDisk(p)
			}
			ok(t, tree.Wait(p))
		}
		sim.Calm(p)
		sim.CrashDisk(p)
		tree, err := service.Start(p)
		if err == nil {
			err = book.audit(p, addr)
			tree.Stop(nil)
		}
		return errors.Join(err, tree.Wait(p))
	}, sim.WithSeeds(seeds), sim.WithLeakCheck(),
		sim.WithDiskLatency(time.Millisecond), sim.WithDiskShortIO(0.1), sim.WithDiskErrors(0.015),
		sim.WithDiskLoss(0.4), sim.WithDiskTearing(0.5),
		sim.WithNetLatency(200*time.Microsecond), sim.WithNetShortIO(0.1), sim.WithNetResets(0.01),
		sim.WithNetPartitions(0.005, 2*time.Millisecond),
		sim.WithKills(0.002, func(_ proc.PID, name string) bool { return strings.HasPrefix(name, "kaka.") }))
	t.Logf("%d batches acknowledged, %d refused by a failed log", acks, refusals)
	if os.Getenv("XTC_SIM_SEED")+os.Getenv("XTC_SIM_SEEDS") == "" && (acks < seeds || refusals == 0) {
		t.Error("the faults are too harsh or too mild to show anything")
	}
}

// simProducer produces, and sometimes fetches, until it is stopped.
func simProducer(p *proc.Proc, addr string, book *ledger, acks, refusals *int) {
	rng := sim.Rand(p)
	talk := func(ctx context.Context) {
		c, err := client.Dial(ctx, addr)
		if err != nil {
			return
		}
		defer c.Close()
		for {
			at, err := book.produce(ctx, c, rng)
			if errors.Is(err, wal.ErrFailed) {
				*refusals++
			}
			if err != nil {
				return
			}
			if *acks++; rng.IntN(4) == 0 {
				records, _, _ := c.Fetch(ctx, at.partition, at.index)
				book.promise(at, records)
			}
		}
	}
	for p.Sleep(time.Duration(rng.Int64N(int64(time.Millisecond)))) == nil {
		talk(p)
	}
}
