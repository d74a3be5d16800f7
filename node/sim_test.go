package node_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/simnet"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var tally = svr.NewMethod[proc.PID, []int]("tally")

// ledger notes the numbers that each sender gives it, until that asks for them.
var ledger = svr.Def[map[proc.PID][]int]{
	Init: func(p *proc.Proc) (map[proc.PID][]int, error) {
		p.TrapExits(true)
		return map[proc.PID][]int{}, nil
	},
	Routes: []svr.Route[map[proc.PID][]int]{
		svr.Handle(tally, func(got map[proc.PID][]int, _ context.Context, who proc.PID) ([]int, error) {
			defer delete(got, who)
			return got[who], nil
		}),
		svr.Handle(echo, func(_ map[proc.PID][]int, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
	},
	Info: func(got map[proc.PID][]int, _ *proc.Proc, m proc.Msg) error {
		if i, ok := m.Value.(int); ok {
			got[m.From] = append(got[m.From], i)
		}
		m.Release()
		return nil
	},
}

// outcomes counts what the runs have met, so that a test can tell that faults did strike.
type outcomes struct {
	small                  bool // two nodes and one round, which is a third of the work
	whole, gaps, unstarted int
}

// round ties p to the ledger at to, and sends it numbers from first. If any is missing,
// every tie must have fired before the answer that says so.
func (o *outcomes) round(p *proc.Proc, to proc.PID, first int) error {
	refs, linked := []proc.MonitorRef{p.Monitor(to), p.Monitor(to)}, p.Link(to) == nil
	var sent []int
	for i := first; i < first+3; i++ {
		if b := filled(i % 2 * 300); proc.SendWait(p, to, proc.Msg{Buf: b, Value: i}) == nil {
			sent = append(sent, i)
		} else {
			b.Release()
		}
	}
	req := filled(300)
	resp, err := echo.Call(p, to, req) // with no deadline, so that one that is forgotten hangs
	if failed, _ := errors.AsType[*svr.CallError](err); failed != nil && !failed.Started {
		resp, o.unstarted = req, o.unstarted+1
	}
	if err != nil && !errors.Is(err, xtc.ErrNodeDown) || resp.Len() > 0 && !slices.Equal(resp.Bytes(), pattern(300)) {
		return fmt.Errorf("echo gave %d bytes and %w", resp.Len(), err)
	}
	resp.Release()

	got, err := tally.Call(p, to, p.Self())
	if !slices.IsSorted(got) || len(slices.Compact(slices.Clone(got))) != len(got) {
		return fmt.Errorf("out of order: %v", got)
	}
	got = slices.DeleteFunc(got, func(i int) bool { return i < first })
	fired := map[any]int{}
	for m, none := p.RecvTimeout(0); none == nil; m, none = p.RecvTimeout(0) {
		if down, ok := m.Value.(proc.Down); ok {
			fired[down.Ref]++
		} else {
			fired["link"]++
		}
	}
	switch a, b := fired[refs[0]], fired[refs[1]]; {
	case a > 1 || b > 1:
		return fmt.Errorf("monitors fired %d and %d times", a, b)
	case err != nil:
	case slices.Equal(got, sent):
		o.whole++
	case a == 0 || b == 0 || linked && fired["link"] == 0:
		return fmt.Errorf("sent %v and %v arrived, but only %v fired", sent, got, fired)
	default:
		o.gaps++
	}
	p.Demonitor(refs[0])
	p.Demonitor(refs[1])
	p.Unlink(to)
	return nil
}

// cluster runs three nodes, of which two dial each other, and then checks that they recover.
func (o *outcomes) cluster(p *proc.Proc) error {
	addrs := map[node.ID]string{}
	var sites []site
	var ledgers []proc.PID
	ways := [][2]int{{0, 1}, {1, 0}, {2, 0}}
	if o.small {
		ways = ways[:2]
	}
	for range ways {
		s := siteOn(p.Loop(), node.Config{Timeout: time.Second, Dial: func(ctx context.Context, id node.ID) (node.Conn, error) {
			if simnet.Of(ctx) == nil {
				panic("the dial would leave the simulation")
			}
			return xnet.Dial(ctx, "tcp", addrs[id])
		}})
		ln := must(xnet.Listen(p, "tcp", ""))
		addrs[s.ID()] = ln.Addr().String()
		must(proc.Spawn(p, func(p *proc.Proc) error {
			defer ln.Close()
			for {
				c, err := ln.Accept(p)
				if err != nil {
					return nil
				}
				if _, err := proc.Spawn(p, func(p *proc.Proc) error { _, _ = s.Accept(p, c); return nil }); err != nil {
					c.Close()
				}
			}
		}))
		sites, ledgers = append(sites, s), append(ledgers, must(ledger.Start(p, proc.WithMailboxCap(2))))
	}
	var targets []proc.PID
	for _, way := range ways {
		to := sites[way[0]].sees(sites[way[1]], ledgers[way[1]])
		targets = append(targets, to)
		if _, _, err := p.StartMonitor(proc.Func(func(p *proc.Proc) error {
			p.TrapExits(true)
			if err := o.round(p, to, 0); err != nil || o.small {
				return err
			}
			return o.round(p, to, 10)
		})); err != nil {
			return err
		}
	}
	for range targets {
		if down, err := proc.RecvAs[proc.Down](p, time.Minute); err != nil || down.Reason != nil {
			return errors.Join(err, down.Reason)
		}
	}
	sim.Calm(p)
	for _, to := range targets[1:] { // the first shares its link with the second
		for start := time.Now(); errOf(tally.Call(p, to, p.Self())) != nil; _ = p.Sleep(100 * time.Millisecond) {
			if time.Since(start) > 10*time.Second {
				return fmt.Errorf("%v stays out of reach", to)
			}
		}
	}
	return nil
}

func faults(more ...sim.Option) []sim.Option {
	return append(more, sim.WithLeakCheck(), sim.WithNetLatency(20*time.Millisecond), sim.WithNetShortIO(0.1),
		sim.WithNetResets(0.02), sim.WithNetPartitions(0.01, 2*time.Second))
}

func TestNetworkFaultsLeaveNoSilentGap(t *testing.T) {
	o := outcomes{small: true}
	sim.Test(t, o.cluster, faults(sim.WithSeeds(scaled(500)))...)
	t.Logf("%+v", o)
	if o.whole == 0 || o.gaps == 0 || o.unstarted == 0 {
		t.Errorf("the runs were too alike: %+v", o)
	}
}

func TestThreeNodesUnderFaultsAndDelays(t *testing.T) {
	sim.Test(t, new(outcomes).cluster, faults(sim.WithSeeds(scaled(80)), sim.WithDelays(0.2, time.Millisecond))...)
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	trace := func(seed uint64) []string {
		var o outcomes
		err := sim.Check(t, func(p *proc.Proc) error {
			err := o.cluster(p)
			return errors.Join(err, fmt.Errorf("%w: %+v, %+v at %v", errBoom, o, node.StatsOf(p.Loop()), time.Now()))
		}, faults(sim.WithSeed(seed))...)
		lt.Is(t, err, errBoom)
		f, _ := errors.AsType[*sim.Failure](err)
		return append(f.Events, f.Err.Error())
	}
	for seed := range uint64(scaled(20)) {
		if a, b := trace(seed), trace(seed); !slices.Equal(a, b) {
			t.Fatalf("seed %d gave two traces:\n%q\n%q", seed, a, b)
		}
	}
}
