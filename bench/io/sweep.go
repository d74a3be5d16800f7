package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A sweep is every round's sample.
type sweep struct {
	paths []path
	sizes []int
	cells [][]cell // by size, then path
}

type cell []sample

func measure(ctx context.Context, o *options, peer string) (*sweep, error) {
	file, err := os.CreateTemp("", "xtcbench")
	if err != nil {
		return nil, err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	s := &sweep{paths: o.paths, sizes: o.sizes}
	for _, size := range o.sizes {
		m := &message{frame: newFrame(size), file: file}
		if _, err := file.WriteAt(m.payload(), 0); err != nil {
			return nil, err
		}
		row := make([]cell, len(o.paths))
		for n := range o.rounds {
			for turn := range o.paths {
				i := (n + turn) % len(o.paths)
				got, err := runRound(ctx, o.paths[i], peer, m, o.budget)
				if err != nil {
					return nil, fmt.Errorf("%s at %s: %w", o.paths[i].name, sizeName(size), err)
				}
				row[i] = append(row[i], got)
			}
		}
		s.cells = append(s.cells, row)
	}
	return s, nil
}

type metric struct {
	title string
	of    func(sample) float64
}

func metrics() []metric {
	return []metric{
		{"Throughput, MiB/s", func(s sample) float64 { return s.throughput }},
		{"CPU, ms per GiB", func(s sample) float64 { return s.cpu }},
		{"Time until the buffer is reusable, µs", func(s sample) float64 { return s.reuse }},
	}
}

func (c cell) median(m metric) float64 {
	var values []float64
	for _, s := range c {
		values = append(values, m.of(s))
	}
	return median(values)
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// off returns why the fast path was off in any of the rounds.
func (c cell) off() error {
	for _, s := range c {
		if s.off != nil {
			return s.off
		}
	}
	return nil
}

// off returns why path i was off at any size.
func (s *sweep) off(i int) error {
	var all cell
	for _, row := range s.cells {
		all = append(all, row[i]...)
	}
	return all.off()
}

// print writes Markdown tables that also line up in a terminal.
func (s *sweep) print(w io.Writer) {
	line := func(first string, field func(i int) string) {
		fmt.Fprintf(w, "| %7s |", first)
		for i := range s.paths {
			fmt.Fprintf(w, " %9s |", field(i))
		}
		fmt.Fprintln(w)
	}
	for _, m := range metrics() {
		fmt.Fprintf(w, "\n%s:\n\n", m.title)
		line("size", func(i int) string { return s.paths[i].name })
		line("------:", func(int) string { return "--------:" })
		for j, row := range s.cells {
			line(sizeName(s.sizes[j]), func(i int) string {
				if row[i].off() != nil {
					return "(" + number(row[i].median(m)) + ")"
				}
				return number(row[i].median(m))
			})
		}
	}
	fmt.Fprint(w, "\nA figure in parentheses is of the fallback, not of the fast path.\n\n")
	for i, p := range s.paths {
		if err := s.off(i); err != nil {
			fmt.Fprintf(w, "- %s: fell back: %s\n", p.name, strings.Join(strings.Fields(err.Error()), " "))
		} else if p.active != nil || p.send == nil && !p.receives {
			fmt.Fprintf(w, "- %s: active in every round\n", p.name)
		}
	}
}

func number(v float64) string {
	switch {
	case math.IsNaN(v):
		return "-"
	case v < 10:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', 0, 64)
}

func sizeName(n int) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d B", n)
}
