package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// gauges are what must stay flat, each with the growth that is put down to chance.
var gauges = [...]struct {
	name  string
	slack int
}{{"heap, KiB", 1024}, {"goroutines", 4}, {"descriptors", 4}}

// A sample has a value for each gauge, or -1 where the system does not tell.
type sample [len(gauges)]int

func measure() sample {
	s := sample{2: -1}
	if fds, err := os.ReadDir("/dev/fd"); err == nil { // first, as the collector closes lost ones
		s[2] = len(fds)
	}
	runtime.GC()
	runtime.GC() // the second empties the pools
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	s[0], s[1] = int(m.HeapAlloc>>10), goroutines()
	return s
}

// goroutines leaves out parked workers. A loop keeps as many as have ever blocked at
// once, up to a limit, so their number follows the machine's worst moment.
func goroutines() (n int) {
	var dump strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&dump, 2) // a Builder never fails
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		if !strings.Contains(stack, "(*Worker).main(") || strings.Contains(stack, ".Run(") {
			n++
		}
	}
	return n
}

// reportGrowth compares the least values of the second and the last quarter. Whatever
// is slow to end only adds to a sample, while a leak lifts them all.
func reportGrowth(out io.Writer, samples []sample) (err error) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\n\twarm\tend\tallowed\tafter each round")
	for i, g := range gauges {
		var values []int
		for _, s := range samples {
			values = append(values, s[i])
		}
		quarter := len(values) / 4
		warm, end := slices.Min(values[quarter:2*quarter]), slices.Min(values[3*quarter:])
		if warm < 0 {
			fmt.Fprintf(w, "%s\t\t\t\tnot known on this system\n", g.name)
			continue
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%v\n", g.name, warm, end, warm+g.slack, values)
		if end > warm+g.slack {
			err = errors.Join(err, fmt.Errorf("%s: grew from %d to %d", g.name, warm, end))
		}
	}
	return errors.Join(err, w.Flush())
}

// reportCounts fails a run in which something never happened.
func reportCounts(out io.Writer, services []*service, loaded time.Duration) (err error) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\n\tload\trequests\tconnections\tstalled\tsilent\tgarbage\tkills")
	for _, s := range services {
		count := func(what string, n int64) int64 {
			if n == 0 {
				err = errors.Join(err, fmt.Errorf("%s had no %s", s.name, what))
			}
			return n
		}
		fmt.Fprintf(w, "%s\t%.1f×\t%d\t%d\t%d\t%d\t%d\t", s.name, float64(s.acked.Load())/loaded.Seconds()/s.usual,
			count("answered request", s.acked.Load()), count("connection", s.dialed.Load()),
			count("stalled client", s.stalled.Load()), count("silent client", s.silent.Load()), count("garbage", s.garbage.Load()))
		separator := ""
		for _, v := range s.victims {
			fmt.Fprintf(w, "%s%s %d", separator, v.kind, count("kill of a "+v.kind, v.killed.Load()))
			separator = ", "
		}
		fmt.Fprintln(w)
	}
	return errors.Join(err, w.Flush())
}
