package main

import (
	"fmt"
	"math"
	"os"
)

// childEnv tells a child its round: workload, entry, n, budget and profile.
const (
	childEnv    = "XTC_BENCH_ROUND"
	childFormat = "%q %q %d %d %q"
)

// runChildIfAsked runs one round and exits, if a runner started this process.
func runChildIfAsked() {
	order := os.Getenv(childEnv)
	if order == "" {
		return
	}
	if err := runChild(order); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runChild(order string) error {
	var workloadName, entryName, profile string
	var r round
	if _, err := fmt.Sscanf(order, childFormat, &workloadName, &entryName, &r.n, &r.budget, &profile); err != nil {
		return fmt.Errorf("%s: %w", childEnv, err)
	}
	for _, w := range workloads() {
		for _, e := range w.entries {
			if w.name == workloadName && e.name == entryName {
				return runEntry(w, e, &r, profile)
			}
		}
	}
	return fmt.Errorf("%s: no entry %q in %q", childEnv, entryName, workloadName)
}

func runEntry(w workload, e entry, r *round, profile string) error {
	r.unit = w.unit
	if w.client == nil && r.budget > 0 {
		if err := r.warmUp(e.run); err != nil {
			return err
		}
	}
	r.value = math.NaN()
	if err := profiled(profile, func() error { return e.run(r) }); err != nil || w.client != nil {
		return err
	}
	if math.IsNaN(r.value) {
		return fmt.Errorf("%s ended without a result", e.name)
	}
	_, err := fmt.Println(r.value)
	return err
}
