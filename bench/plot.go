package main

import (
	"bytes"
	_ "embed" // for plotTemplate
	"errors"
	"html/template"
	"math"
	"os"
	"strconv"
	"strings"
)

//go:embed plot.svg.tmpl
var plotTemplate string

// The area of the bars, in pixels.
const (
	plotLeft, plotRight = 335, 715
	plotTop, plotRow    = 104, 22
)

// A chart is what plotTemplate draws.
type chart struct {
	About               []string
	Top, Bottom, Height int
	Even                int // x of a ratio of 1
	Ticks               []tick
	Bars                []bar
}

type tick struct {
	X     int
	Label string
}

// A bar is one target. It is always a ratio of speeds, so that right is better.
type bar struct {
	Workload, Pair, Measured, Bound string
	Holds                           bool
	Y, X, BoundX                    int

	speed, bound float64
}

// bars returns the targets that compare two entries which both ran.
func bars(results []result) (bs []bar) {
	for _, res := range results {
		for _, t := range res.targets {
			if t.kind != final || res.values[t.of] == nil || res.values[t.against] == nil {
				continue
			}
			b := bar{
				Workload: res.name, Holds: res.judge(t).outcome == holds,
				Pair:  strings.TrimPrefix(t.of, goxtc+" ") + " against " + strings.TrimPrefix(t.against, goxtc+" "),
				speed: res.median(t.against) / res.median(t.of), bound: t.bound,
			}
			if t.ceiling {
				b.bound = 1 / t.bound
			}
			b.Measured, b.Bound = number(b.speed), strconv.FormatFloat(b.bound, 'g', 3, 64)
			if b.speed > 0 && !math.IsInf(b.speed, 0) {
				bs = append(bs, b)
			}
		}
	}
	return bs
}

// newChart lays bs out on a logarithmic axis that runs between powers of two.
func newChart(about string, bs []bar) chart {
	lo, hi := -1.0, 1.0
	for _, b := range bs {
		lo = min(lo, math.Floor(math.Log2(min(b.speed, b.bound))))
		hi = max(hi, math.Ceil(math.Log2(max(b.speed, b.bound))))
	}
	x := func(ratio float64) int {
		return plotLeft + int(math.Round((plotRight-plotLeft)*(math.Log2(ratio)-lo)/(hi-lo)))
	}
	c := chart{About: strings.Split(about, "\n"), Top: plotTop, Bottom: plotTop + plotRow*len(bs), Even: x(1), Bars: bs}
	c.Height = c.Bottom + 76
	for power := lo; power <= hi; power++ {
		c.Ticks = append(c.Ticks, tick{x(math.Exp2(power)), strconv.FormatFloat(math.Exp2(power), 'g', 4, 64)})
	}
	for i := range bs {
		b := &bs[i]
		b.Y, b.X, b.BoundX = plotTop+plotRow*i+plotRow/2, x(b.speed), x(b.bound)
	}
	return c
}

// writePlot draws the targets as an SVG.
func writePlot(path, about string, results []result) error {
	bs := bars(results)
	if len(bs) == 0 {
		return errors.New("-plot: no target had both of its contenders run")
	}
	t, err := template.New("plot").Parse(plotTemplate)
	if err != nil {
		return err
	}
	var svg bytes.Buffer
	if err := t.Execute(&svg, newChart(about, bs)); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o666)
}
