package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// panel is the cluster's part of the live view. It asks each host for its count of entities.
func (c *Cluster) panel(ctx context.Context) ([]xtc.Table, error) {
	stats, members, inc := c.Stats(), c.Members(), c.current.Load()
	own := xtc.Table{
		Title: "This node", Columns: []string{"Name", "ID", "Lease", "Left", "Leases lost"},
		Rows: [][]string{{c.cfg.Name, inc.id.String(), stats.Lease.String(), stats.LeaseLeft.Round(100 * time.Millisecond).String(), fmt.Sprint(stats.LeasesLost)}},
	}
	if err := c.Ready(); err != nil {
		own.Warning = err.Error()
	}
	all := xtc.Table{Title: "Members", Columns: []string{"Name", "ID", "Address"}}
	for _, m := range members {
		all.Rows = append(all.Rows, []string{m.Name, m.ID.String(), m.Addr})
	}
	hosts := xtc.Table{Title: "Entities", Columns: []string{"Kind", "Node", "ID", "Shards", "Entities", "Moved away"}}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var answers []svr.Future[hostLoad]
	for _, kind := range slices.Sorted(maps.Keys(stats.Kinds)) {
		for _, m := range members {
			c.mu.Lock()
			_, hosting := c.view.offers[hostKeys+kind][m.ID]
			c.mu.Unlock()
			if hosting {
				hosts.Rows = append(hosts.Rows, []string{kind, m.Name, m.ID.String(), fmt.Sprint(stats.Kinds[kind].Shards[m.ID]), "?", "?"})
				answers = append(answers, loadMethod.Go(ctx, inc.serviceOf(m.ID), kind))
			}
		}
	}
	for i, answer := range answers {
		load, err := answer.Wait(ctx)
		if err != nil {
			hosts.Warning = "Some hosts do not answer."
			continue
		}
		count := 0
		for _, n := range load.Counts {
			count += n
		}
		hosts.Rows[i][4], hosts.Rows[i][5] = fmt.Sprint(count), fmt.Sprint(load.Moves)
	}
	return []xtc.Table{own, all, hosts}, nil
}
