// Command bench measures goxtc beside Erlang/OTP, protoactor-go and plain
// goroutines with channels, and prints the ratios against goxtc's targets.
//
// Every round runs in an OS process of its own, so that no contender inherits
// another's heap, and checks its result. The contenders take turns, and a
// figure is the median of the rounds.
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
	"slices"
)

func workloads() []workload {
	return slices.Concat(
		group("services", requests(), bank(), streams(), fanin(), machines(), idleServer()),
		group("basics", pingpong(), ring(), call(), pool(), skynet(), idle(), fanout(), timers()),
		group("costs", allocations(), owned(), scaling(), sleepers(), neighbours(), observed()),
		group("io", echo(), connections(), files(), crossProcess()),
		group("latency", latency()),
		group("growth", growth()),
	)
}

func group(name string, parts ...[]workload) []workload {
	ws := slices.Concat(parts...)
	for i := range ws {
		ws[i].group = name
	}
	return ws
}

func main() {
	serveIfChild()
	runChildIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type options struct {
	names            []string // of workloads and groups; none is all
	run, contenders  regexp.Regexp
	rounds           int
	scale            float64
	cpuProfile, plot string
	markdown, list   bool
}

func parseFlags(args []string, stderr io.Writer) (*options, error) {
	var o options
	all := regexp.MustCompile("")
	fs := flag.NewFlagSet("bench", flag.ContinueOnError)
	fs.SetOutput(stderr)
	fs.Usage = func() {
		fmt.Fprintln(stderr, "usage: bench [flags] [workload or group ...]")
		fs.PrintDefaults()
	}
	fs.TextVar(&o.run, "run", all, "run only the workloads that match `regexp`")
	fs.TextVar(&o.contenders, "contenders", all, "run only the contenders that match `regexp`: goxtc, OTP, protoactor, channels")
	fs.IntVar(&o.rounds, "rounds", 5, "rounds for each contender")
	fs.Float64Var(&o.scale, "scale", 1, "multiply the work of a round by `factor`")
	fs.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of goxtc's rounds to `file`")
	fs.StringVar(&o.plot, "plot", "", "draw the speed targets as an SVG in `file`")
	fs.BoolVar(&o.markdown, "markdown", false, "print Markdown tables")
	fs.BoolVar(&o.list, "list", false, "list the workloads and exit")
	switch err := fs.Parse(args); {
	case err != nil:
		return nil, err
	case o.rounds < 1:
		return nil, errors.New("-rounds must be at least 1")
	case !(o.scale > 0 && o.scale <= 100):
		return nil, errors.New("-scale must be above 0 and at most 100")
	}
	o.names = fs.Args()
	for _, name := range o.names {
		if !slices.ContainsFunc(workloads(), func(w workload) bool { return w.name == name || w.group == name }) {
			return nil, fmt.Errorf("%q is no workload or group: see -list, and put flags before names", name)
		}
	}
	return &o, nil
}

// selected returns the workloads, and in them the entries, that o asks for.
func (o *options) selected() []workload {
	ws := workloads()
	for i := range ws {
		ws[i].entries = slices.DeleteFunc(ws[i].entries, func(e entry) bool { return !o.contenders.MatchString(e.name) })
	}
	return slices.DeleteFunc(ws, func(w workload) bool {
		named := len(o.names) == 0 || slices.Contains(o.names, w.name) || slices.Contains(o.names, w.group)
		return !named || !o.run.MatchString(w.name) || len(w.entries) == 0
	})
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	ws := o.selected()
	if len(ws) == 0 {
		return errors.New("no workload matches -run and -contenders: see -list")
	}
	if o.list {
		printList(stdout, ws)
		return nil
	}
	dir, err := os.MkdirTemp("", "xtcbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	rn := &runner{dir: dir, rounds: o.rounds, scale: o.scale, profile: o.cpuProfile != ""}
	about := describeRun(o)
	if slices.ContainsFunc(ws, workload.needsErlang) {
		switch version, err := rn.buildErlang(ctx); {
		case errors.Is(err, errNoErlang):
			about += " OTP is left out: " + err.Error() + "."
		case err != nil:
			return err
		default:
			about += " " + version + "."
		}
	}
	fmt.Fprintf(stdout, "%s\nEach median is shown with its range, and less is better.\n\n", about)

	var results []result
	var failures []error
	for _, w := range ws {
		res, err := rn.measure(ctx, w)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			failures = append(failures, err)
			continue
		}
		results = append(results, res)
		if !o.markdown {
			printText(stdout, res)
		}
	}
	if o.markdown {
		printMarkdown(stdout, results)
	}
	if o.plot != "" {
		failures = append(failures, writePlot(o.plot, about, results))
	}
	if rn.profile {
		failures = append(failures, mergeProfiles(o.cpuProfile, rn.profiles))
	}
	return errors.Join(failures...)
}
