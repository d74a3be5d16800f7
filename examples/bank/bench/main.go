// Command bench measures durable servers beside what an application would write by hand: one
// transaction for each request, on the same database with the same durability.
//
// The entries of a workload take turns, each round checks its result, and a figure is the median
// of the rounds. The files lie in the temporary directory, so TMPDIR chooses the disk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/pgtest"
)

type options struct {
	run     regexp.Regexp
	rounds  int
	scale   float64
	profile string
}

func main() {
	var o options
	flag.TextVar(&o.run, "run", regexp.MustCompile(""), "run only the workloads that match `regexp`, such as sqlite/updates")
	flag.IntVar(&o.rounds, "rounds", 5, "rounds for each entry")
	flag.Float64Var(&o.scale, "scale", 1, "multiply the time of a round and the number of keys by `factor`")
	flag.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile to `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, &o, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o *options, out io.Writer) error {
	if o.rounds < 1 || !(o.scale > 0 && o.scale <= 100) || flag.NArg() > 0 {
		return errors.New("want at least one round, a scale above 0 and up to 100, and only flags")
	}
	if o.profile != "" {
		f, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Fprintf(out, "Medians of %d interleaved rounds at scale %g.\n%s on %d cores (%s/%s).\n\n",
		o.rounds, o.scale, runtime.Version(), runtime.GOMAXPROCS(0), runtime.GOOS, runtime.GOARCH)
	for _, db := range []database{new(sqliteDB), new(postgresDB)} {
		chosen := slices.DeleteFunc(workloads(db, o.scale), func(w workload) bool { return !o.run.MatchString(db.name() + "/" + w.name) })
		if len(chosen) == 0 {
			continue
		}
		err := db.start()
		if errors.Is(err, pgtest.ErrMissing) {
			fmt.Fprintf(out, "%s is left out: %v.\n", db.name(), err)
			continue
		}
		for i := 0; err == nil && i < len(chosen); i++ {
			fmt.Fprintf(out, "%s/%s: %s\n", db.name(), chosen[i].name, chosen[i].about)
			err = chosen[i].measure(ctx, o.rounds, out)
		}
		if db.stop(); err != nil {
			return err
		}
	}
	return nil
}

// A workload compares the rate of its first entry with that of its second.
type workload struct {
	name, about string
	target      float64 // for that ratio; zero is none
	entries     [2]entry
}

type entry struct {
	name    string
	prepare func(context.Context) (contender, error)
}

type contender interface {
	round(context.Context) (sample, error)
	Close() error
}

// A sample is a round's operations a second, and their times in microseconds.
type sample struct{ rate, p50, p99 float64 }

func newSample(times []time.Duration, elapsed time.Duration) sample {
	slices.Sort(times)
	at := func(percent int) float64 { return float64(times[(percent*len(times)+99)/100-1]) / 1e3 }
	return sample{float64(len(times)) / elapsed.Seconds(), at(50), at(99)}
}

func (w workload) measure(ctx context.Context, rounds int, out io.Writer) (err error) {
	var contenders [2]contender
	for i, e := range w.entries {
		if contenders[i], err = e.prepare(ctx); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, contenders[i].Close()) }()
	}
	var samples [2][]sample
	for n := range 2 * rounds {
		i := (n + n/2) % 2 // nobody always goes first
		runtime.GC()
		s, err := contenders[i].round(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", w.entries[i].name, err)
		}
		samples[i] = append(samples[i], s)
	}
	var rates [2]float64
	for i, e := range w.entries {
		var low, high float64
		low, rates[i], high = spread(samples[i], func(s sample) float64 { return s.rate })
		_, p50, _ := spread(samples[i], func(s sample) float64 { return s.p50 })
		_, p99, _ := spread(samples[i], func(s sample) float64 { return s.p99 })
		fmt.Fprintf(out, "  %-12s %8.0f a second %-16s p50 %7.0f µs  p99 %7.0f µs\n", e.name, rates[i], fmt.Sprintf("(%.0f–%.0f)", low, high), p50, p99)
	}
	ratio, verdict := rates[0]/rates[1], ""
	if w.target > 0 {
		verdict = fmt.Sprintf("; the target of %g× %s", w.target, map[bool]string{true: "holds", false: "is MISSED"}[ratio >= w.target])
	}
	fmt.Fprintf(out, "  %.2f× the rate%s\n\n", ratio, verdict)
	return nil
}

func spread(samples []sample, get func(sample) float64) (low, median, high float64) {
	var vs []float64
	for _, s := range samples {
		vs = append(vs, get(s))
	}
	slices.Sort(vs)
	return vs[0], (vs[(len(vs)-1)/2] + vs[len(vs)/2]) / 2, vs[len(vs)-1]
}
