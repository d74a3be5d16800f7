package main

import "github.com/goxtc/goxtc/xtc"

const (
	withMetrics = goxtc + " metrics"
)

// observed repeats the quickest workloads on a loop that is being watched.
func observed() []workload {
	pair := func(name string, run func(*round) error) workload {
		return workload{
			name: "observed-" + name, about: name + " with package observe attached", unit: nanoseconds,
			entries: []entry{{name: goxtc, run: run}, {name: withMetrics, run: watched(run)}},
			targets: []target{within(withMetrics, 1.1, goxtc)},
		}
	}
	return []workload{pair("pingpong", pingpongHandlers(1)), pair("call", callServer(false)), pair("func", onLoop(pingpongFuncs))}
}

func watched(run func(*round) error) func(*round) error {
	return func(r *round) error {
		r.attach = (*xtc.Loop).Observe
		return run(r)
	}
}
