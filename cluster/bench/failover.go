package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// failover runs all its trials at once, each in a cluster of its own. They are idle but
// for their renewals.
func (b *bench) failover(ctx context.Context) error {
	cases := []struct {
		lease time.Duration
		kill  bool
	}{{2 * time.Second, true}, {5 * time.Second, true}, {10 * time.Second, true}, {10 * time.Second, false}}
	trials := make([]map[string]*child, len(cases)**rounds)
	for i := range trials {
		trials[i] = map[string]*child{}
		for _, name := range []string{"a", "b", "caller"} {
			c, err := b.node(ctx, settings{Cluster: fmt.Sprint("failover", i), Name: name, Lease: cases[i / *rounds].lease, Standby: name != "caller"})
			if err != nil {
				return err
			}
			defer c.stop()
			trials[i][name] = c
		}
	}
	took := make([]float64, len(trials))
	err := together(len(trials), func(i int) (err error) {
		time.Sleep(rand.N(2 * time.Second)) // to fall anywhere between two renewals
		took[i], err = handOver(trials[i]["caller"], trials[i], cases[i / *rounds].kill)
		return err
	})
	if err != nil {
		return err
	}
	heading("the singleton's node", "lease", "seconds until a call is answered")
	for i, c := range cases {
		row(map[bool]string{true: "is killed", false: "shuts down"}[c.kill], c.lease.String(), spread("%.3f", took[i**rounds:][:*rounds]))
	}
	return nil
}

// handOver ends the singleton's node, and returns the seconds until another answers.
func handOver(caller *child, nodes map[string]*child, kill bool) (float64, error) {
	var old, next string
	if err := caller.ask("where", &old); err != nil {
		return 0, err
	}
	began, end := time.Now(), nodes[old].in.Close
	if kill {
		end = nodes[old].cmd.Process.Kill
	}
	err := end()
	for next = old; err == nil && next == old; {
		err = caller.ask("where", &next)
	}
	return time.Since(began).Seconds(), err
}
