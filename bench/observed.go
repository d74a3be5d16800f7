package main

import (
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/xtc"
)

const (
	withMetrics = goxtc + " metrics"
	withLabels  = goxtc + " metrics, labels"
	recording   = goxtc + " recorder"
)

// observed repeats the quickest workloads on a loop that is being watched.
func observed() []workload {
	watch := func(name string, run func(*round) error, more ...target) workload {
		return workload{
			name: "observed-" + name, about: name + " with package observe attached", unit: nanoseconds,
			entries: []entry{
				{name: goxtc, run: run},
				{name: withMetrics, run: attaching(run, func(l *xtc.Loop) { observe.NewCollector(l) })},
				{name: withLabels, run: attaching(run, func(l *xtc.Loop) { observe.SetProfileLabels(l, true) })},
				{name: recording, run: attaching(run, func(l *xtc.Loop) { _ = observe.StartRecording(l, nil) })}, // the defaults are valid
			},
			targets: append(more, within(withMetrics, 1.15, goxtc)),
		}
	}
	return []workload{watch("pingpong", pingpongHandlers(1), within(recording, 1.25, goxtc)), watch("call", callServer(false))}
}

func attaching(run func(*round) error, attach func(*xtc.Loop)) func(*round) error {
	return func(r *round) error {
		r.attach = attach
		return run(r)
	}
}
