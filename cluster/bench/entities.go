package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/internal/rig"
)

const (
	callers = 64 // on each node

	// settleTime lets hosts that have just started share out the shards.
	settleTime = 400 * time.Millisecond
)

// hosts starts n nodes. The caller must stop them, even after an error.
func (b *bench) hosts(ctx context.Context, n int, s settings) (nodes []*child, err error) {
	for i := 0; i < n && err == nil; i++ {
		var c *child
		s.Name, s.Standby = fmt.Sprint(i), true
		if c, err = b.node(ctx, s); err == nil {
			nodes = append(nodes, c)
		}
	}
	time.Sleep(settleTime)
	return nodes, err
}

// discard kills nodes, since a million entities take a while to stop in order.
func discard(nodes []*child) {
	for _, c := range nodes {
		if *profile == "" { // which is written at the exit
			_ = c.cmd.Process.Kill()
		}
		c.stop()
	}
}

// etcdUse returns the number of a cluster's keys, and etcd's revision.
func (b *bench) etcdUse(ctx context.Context, name string) (keys, rev int64, err error) {
	tls, err := rig.TLS(b.dir)
	if err != nil {
		return 0, 0, err
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{b.endpoint}, TLS: tls, Logger: zap.NewNop()})
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()
	resp, err := client.Get(ctx, "/goxtc/1/"+name+"/", clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, 0, err
	}
	return resp.Count, resp.Header.Revision, nil
}

// startAll has each node's callers start and call so many entities each.
func (b *bench) startAll(ctx context.Context, name string, nodes []*child, each int) (perSecond float64, keys, writes int64, err error) {
	if err := together(len(nodes), func(i int) error { return nodes[i].ask("mesh", new(int)) }); err != nil {
		return 0, 0, 0, err
	}
	_, before, err := b.etcdUse(ctx, name)
	if err != nil {
		return 0, 0, 0, err
	}
	began := time.Now()
	if err := together(len(nodes), func(i int) error { return nodes[i].ask(fmt.Sprint("start ", callers, " ", each), new(int)) }); err != nil {
		return 0, 0, 0, err
	}
	perSecond = float64(len(nodes)*callers*each) / time.Since(began).Seconds()
	keys, after, err := b.etcdUse(ctx, name)
	return perSecond, keys, after - before, err
}

// entities starts and calls new entities on three nodes, in a new cluster for each round.
func (b *bench) entities(ctx context.Context) error {
	const each = 100
	programs := []string{""}
	if *other != "" {
		programs = append(programs, *other)
	}
	rates, writes := make([][]float64, len(programs)), make([][]float64, len(programs))
	var ratios []float64
	for round := range *rounds {
		for i, program := range programs {
			name := fmt.Sprint("entities", round, "-", i)
			nodes, err := b.hosts(ctx, 3, settings{Cluster: name, program: program, Lease: time.Hour}) // whose end would disturb a later round
			var rate float64
			var n int64
			if err == nil {
				rate, _, n, err = b.startAll(ctx, name, nodes, each)
			}
			if discard(nodes); err != nil {
				return err
			}
			rates[i], writes[i] = append(rates[i], rate/1000), append(writes[i], float64(n))
		}
		ratios = append(ratios, rates[0][round]/rates[len(programs)-1][round])
	}
	heading(fmt.Sprint(3*callers*each, " entities started and called on 3 nodes"), "thousands a second", "transactions in etcd")
	for i, name := range []string{"this build", "the other"}[:len(programs)] {
		row(name, spread("%.1f", rates[i]), spread("%.0f", writes[i]))
	}
	if *other != "" {
		row("ratio", spread("%.1f", ratios), "")
	}
	return nil
}

// million runs once.
func (b *bench) million(ctx context.Context) error {
	nodes, err := b.hosts(ctx, 1, settings{Cluster: "million", Lease: time.Hour})
	defer discard(nodes)
	if err != nil {
		return err
	}
	rate, keys, writes, err := b.startAll(ctx, "million", nodes, 1_000_000/callers)
	if err != nil {
		return err
	}
	var hosted int
	_, resident, _ := usage(nodes)
	err = nodes[0].ask("hosted", &hosted)
	heading("entities on one node", "thousands started a second", "keys in etcd", "transactions in etcd", "MiB resident")
	row(fmt.Sprint(hosted), fmt.Sprintf("%.0f", rate/1000), fmt.Sprint(keys), fmt.Sprint(writes), fmt.Sprintf("%.0f", resident))
	return err
}

// moves adds a fourth host to three that rebalance, while a fifth node calls some of the entities.
func (b *bench) moves(ctx context.Context) error {
	const each, rate, followed = 20, 500, 64
	var even, median, longest []float64
	for round := range *rounds {
		s := settings{Cluster: fmt.Sprint("moves", round), Rebalance: rate, Lease: time.Hour}
		err := func() error {
			nodes, err := b.hosts(ctx, 3, s)
			defer func() { discard(nodes) }()
			if err == nil {
				_, _, _, err = b.startAll(ctx, s.Cluster, nodes, each)
			}
			if err != nil {
				return err
			}
			caller, err := b.node(ctx, settings{Cluster: s.Cluster, Name: "caller", Lease: time.Hour})
			if err != nil {
				return err
			}
			defer discard([]*child{caller})
			var took, mid, most float64
			err = together(2, func(i int) (err error) {
				if i == 0 {
					return caller.ask(fmt.Sprint("follow ", followed, " 0 3000"), &mid, &most)
				}
				time.Sleep(300 * time.Millisecond)
				s.Name, s.Standby = "added", true
				added, err := b.node(ctx, s)
				if err == nil {
					nodes = append(nodes, added)
					took, err = timeToEven(nodes)
				}
				return err
			})
			even, median, longest = append(even, took), append(median, mid), append(longest, most)
			return err
		}()
		if err != nil {
			return err
		}
	}
	heading(fmt.Sprintf("a fourth host for %d entities, with WithRebalance(%d)", 3*callers*each+followed, rate), "figure")
	row("seconds until all are within 10% of even", spread("%.2f", even))
	row("ms for the call that meets a move, median", spread("%.1f", median))
	row("and the longest", spread("%.1f", longest))
	return nil
}

func timeToEven(nodes []*child) (float64, error) {
	began, counts := time.Now(), make([]int, len(nodes))
	for ; time.Since(began) < time.Minute; time.Sleep(20 * time.Millisecond) {
		mean := 0.0
		for i, c := range nodes {
			if err := c.ask("hosted", &counts[i]); err != nil {
				return 0, err
			}
			mean += float64(counts[i]) / float64(len(nodes))
		}
		if float64(slices.Min(counts)) >= 0.9*mean && float64(slices.Max(counts)) <= 1.1*mean {
			return time.Since(began).Seconds(), nil
		}
	}
	return 0, fmt.Errorf("the hosts stay at %v", counts)
}

// follow calls each of n entities every 10 ms for d. It answers with the median and the longest of
// the calls that were the first to be answered by another node, in milliseconds.
func follow(c *cluster.Cluster, n int, d time.Duration) (string, error) {
	var mu sync.Mutex
	var pauses []float64
	end := time.Now().Add(d)
	err := together(n, func(i int) error {
		to := c.Entity("server", "followed/"+strconv.Itoa(i))
		for last := ""; time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
			began := time.Now()
			host, err := where.Call(context.Background(), to, struct{}{})
			if err != nil {
				return err
			}
			if last != "" && host != last {
				mu.Lock()
				pauses = append(pauses, time.Since(began).Seconds()*1000)
				mu.Unlock()
			}
			last = host
		}
		return nil
	})
	if slices.Sort(pauses); err != nil || len(pauses) == 0 {
		return "", cmp.Or(err, errors.New("no entity moved"))
	}
	return fmt.Sprint(pauses[len(pauses)/2], pauses[len(pauses)-1]), nil
}
