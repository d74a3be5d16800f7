// Command io measures each way of sending bytes on a TCP connection, over a range
// of sizes, and says whether each fast path was really active.
//
// It sends to a sink in another OS process: one that it starts on loopback, or
// one that was started with -sink on another host.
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
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/bench/internal/machine"
)

func main() {
	runChildIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench-io:", err)
		os.Exit(1)
	}
}

type options struct {
	sink, peer, svg string
	paths           []path
	sizes           []int
	rounds          int
	budget          time.Duration
}

func parseFlags(args []string, stderr io.Writer) (*options, error) {
	var o options
	var match regexp.Regexp
	fs := flag.NewFlagSet("bench-io", flag.ContinueOnError)
	fs.SetOutput(stderr)
	fs.StringVar(&o.sink, "sink", "", "be the peer: listen on `host:port` until interrupted")
	fs.StringVar(&o.peer, "peer", "", "send to the sink at `host:port`, not to one on loopback")
	fs.StringVar(&o.svg, "svg", "", "write a plot to `file`")
	fs.TextVar(&match, "run", regexp.MustCompile(""), "run only the paths that match `regexp`")
	sizes := fs.String("sizes", "64,1K,16K,64K,256K,1M,10M", "payload sizes, in bytes, KiB (K) or MiB (M)")
	fs.IntVar(&o.rounds, "rounds", 5, "rounds for each path and size")
	fs.DurationVar(&o.budget, "time", 50*time.Millisecond, "how long each round sends")
	if err := fs.Parse(args); err != nil {
		return nil, err
	}
	o.paths = slices.DeleteFunc(paths(), func(p path) bool { return !match.MatchString(p.name) })
	switch {
	case fs.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: give an address with -peer or -sink", fs.Arg(0))
	case o.sink != "" && o.peer != "":
		return nil, errors.New("-sink and -peer are for different hosts: give one")
	case o.rounds < 1:
		return nil, errors.New("-rounds must be at least 1")
	case o.budget <= 0 || o.budget > maxBudget:
		return nil, fmt.Errorf("-time must be above 0 and at most %v", maxBudget)
	case len(o.paths) == 0:
		return nil, errors.New("no path matches -run")
	}
	for field := range strings.SplitSeq(*sizes, ",") {
		size, err := parseSize(field)
		if err != nil {
			return nil, err
		}
		o.sizes = append(o.sizes, size)
	}
	slices.Sort(o.sizes)
	o.sizes = slices.Compact(o.sizes)
	return &o, nil
}

func parseSize(s string) (int, error) {
	digits, unit := s, 1
	if d, ok := strings.CutSuffix(s, "K"); ok {
		digits, unit = d, 1<<10
	} else if d, ok := strings.CutSuffix(s, "M"); ok {
		digits, unit = d, 1<<20
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > maxSize/unit {
		return 0, fmt.Errorf("-sizes: %q is not from 1 to %dM", s, maxSize>>20)
	}
	return n * unit, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	if o.sink != "" {
		return runSink(ctx, o.sink, stdout, stderr)
	}
	peer, where := o.peer, o.peer
	if peer == "" {
		var stop func()
		if peer, stop, err = startSink(stderr); err != nil {
			return err
		}
		defer stop()
		where = "loopback, which cannot show a gain from MSG_ZEROCOPY"
	}
	fmt.Fprintf(stdout, "Medians of %d interleaved rounds of %v, to %s.\n%s.\n", o.rounds, o.budget, where, machine.Describe())
	s, err := measure(ctx, o, peer)
	if err != nil {
		return err
	}
	s.print(stdout)
	if o.svg == "" {
		return nil
	}
	return os.WriteFile(o.svg, s.plot("Sending to "+where), 0o666)
}
