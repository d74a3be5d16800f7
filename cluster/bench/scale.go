package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	entitiesEach = 200
	idleTime     = 3 * time.Second
)

// scale builds a cluster anew in each round.
func (b *bench) scale(ctx context.Context) error {
	var names []string
	figures := map[string][]float64{}
	for round := range *rounds {
		err := b.scaleOnce(ctx, fmt.Sprint("scale", round), func(name string, v float64) {
			if figures[name] = append(figures[name], v); round == 0 {
				names = append(names, name)
			}
		})
		if err != nil {
			return err
		}
	}
	heading(fmt.Sprint(*size, " nodes"), "figure")
	for _, name := range names {
		row(name, spread("%.2f", figures[name]))
	}
	return nil
}

func (b *bench) scaleOnce(ctx context.Context, cluster string, note func(string, float64)) (err error) {
	nodes := make([]*child, *size)
	defer func() {
		_ = together(len(nodes), func(i int) error {
			if nodes[i] != nil {
				nodes[i].stop()
			}
			return nil
		})
	}()
	timed := func(f func(i int) error) float64 {
		began := time.Now()
		if err == nil {
			err = together(len(nodes), f)
		}
		return time.Since(began).Seconds()
	}
	note("seconds for all to start, join and see each other", timed(func(i int) (err error) {
		nodes[i], err = b.node(ctx, settings{Cluster: cluster, Name: fmt.Sprint(i), Standby: true})
		for seen, end := 0, time.Now().Add(time.Minute); err == nil && seen < len(nodes); time.Sleep(5 * time.Millisecond) {
			if err = nodes[i].ask("members", &seen); time.Now().After(end) {
				return fmt.Errorf("node %d sees %d members", i, seen)
			}
		}
		return err
	}))
	note("seconds for each to call every other, dialling as it does", timed(func(i int) error { return nodes[i].ask("mesh", new(int)) }))
	if err != nil {
		return err
	}
	if before, _, ok := usage(nodes); ok {
		time.Sleep(idleTime)
		after, resident, _ := usage(nodes)
		note("idle with all links up: percent of a core for each node", 100*(after-before)/idleTime.Seconds())
		note("and MiB resident", resident)
	}
	took := timed(func(i int) error { return nodes[i].ask(fmt.Sprint("entities ", entitiesEach), new(int)) })
	note("thousands of entities started and called a second", entitiesEach*float64(len(nodes))/took/1000)
	if err != nil {
		return err
	}
	var holder int
	if err := nodes[0].ask("where", &holder); err != nil {
		return err
	}
	took, err = handOver(nodes[(holder+1)%len(nodes)], map[string]*child{fmt.Sprint(holder): nodes[holder]}, false)
	note("seconds to hand over a singleton whose node shuts down", took)
	return err
}

// usage returns the mean CPU seconds and resident MiB of nodes, where Linux's /proc has them.
func usage(nodes []*child) (seconds, mib float64, ok bool) {
	const utime, stime, rss, ticks = 11, 12, 21, 100 // fields after the program's name; ticks in a second
	for _, n := range nodes {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", n.cmd.Process.Pid))
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		if len(fields) <= rss {
			return 0, 0, false
		}
		field := func(i int) float64 {
			v, _ := strconv.ParseFloat(fields[i], 64)
			return v / float64(len(nodes))
		}
		seconds += (field(utime) + field(stime)) / ticks
		mib += field(rss) * float64(os.Getpagesize()) / (1 << 20)
	}
	return seconds, mib, true
}
