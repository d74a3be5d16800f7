package main

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/goxtc/goxtc/bench/internal/machine"
)

func describeRun(o *options) string {
	return fmt.Sprintf("Medians of %d interleaved rounds at scale %g.\n%s.",
		o.rounds, o.scale, machine.Describe())
}

func printList(w io.Writer, ws []workload) {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, wl := range ws {
		fmt.Fprintf(tw, "%s\t%s\t%s\n", wl.group, wl.name, wl.about)
	}
	tw.Flush()
}

func printText(w io.Writer, res result) {
	fmt.Fprintf(w, "%s: %s\n", res.name, res.about)
	for _, e := range res.entries {
		fmt.Fprintf(w, "  %-22s %9s %-6s %-19s %8s\n",
			e.name, number(res.median(e.name)), res.unit, "("+res.spread(e.name)+")", res.relative(e.name))
	}
	for _, t := range res.targets {
		v := res.judge(t)
		fmt.Fprintf(w, "  %-7s %-51s %8s  %s\n", t.kind+":", v.goal, v.measured, v.outcome)
	}
	fmt.Fprintln(w)
}

// printMarkdown prints the tables of docs/performance.md.
func printMarkdown(w io.Writer, results []result) {
	printSummary(w, "What services do", "services", results)
	printSummary(w, "The basics", "basics", results)
	fmt.Fprintln(w, "## Targets\n\n| workload | target | measured | outcome |\n|---|---|--:|---|")
	for _, res := range results {
		for _, t := range res.targets {
			v := res.judge(t)
			fmt.Fprintf(w, "| %s | %s | %s | %s |\n", res.name, v.goal, v.measured, v.outcome)
		}
	}
	fmt.Fprintln(w, "\n## Measurements\n\n| workload | contender | median | range | cost against goxtc |\n|---|---|--:|--:|--:|")
	for _, res := range results {
		title := "**" + res.name + "**: " + res.about
		for _, e := range res.entries {
			fmt.Fprintf(w, "| %s | %s | %s %s | %s | %s |\n",
				title, e.name, number(res.median(e.name)), res.unit, res.spread(e.name), res.relative(e.name))
			title = ""
		}
	}
}

// printSummary prints a line for each workload of a group, with goxtc beside channels and OTP.
func printSummary(w io.Writer, title, group string, results []result) {
	header := "## " + title + "\n\n| workload | goxtc | channels take | OTP takes |\n|---|--:|--:|--:|\n"
	for _, res := range results {
		if res.group == group && res.values[goxtc] != nil {
			fmt.Fprintf(w, "%s| `%s`: %s | %s %s | %s | %s |\n",
				header, res.name, res.about, number(res.median(goxtc)), res.unit, res.relative(channels), res.relative(otp))
			header = ""
		}
	}
	if header == "" {
		fmt.Fprintln(w)
	}
}
