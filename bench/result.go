package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A result holds each entry's value in each round.
type result struct {
	workload
	values map[string][]float64
}

func (res result) median(name string) float64 {
	vs := slices.Sorted(slices.Values(res.values[name]))
	return (vs[(len(vs)-1)/2] + vs[len(vs)/2]) / 2
}

func (res result) spread(name string) string {
	return number(slices.Min(res.values[name])) + "–" + number(slices.Max(res.values[name]))
}

// relative returns an entry's cost as a multiple of that of the entry named goxtc.
func (res result) relative(name string) string {
	if name == goxtc || res.values[goxtc] == nil || res.values[name] == nil || res.unit == allocsEach {
		return ""
	}
	return number(res.median(name)/res.median(goxtc)) + "×"
}

const holds = "holds"

// A verdict is a target beside what was measured.
type verdict struct{ goal, measured, outcome string }

func (res result) judge(t target) verdict {
	var v verdict
	switch {
	case t.against == "":
		v.goal = fmt.Sprintf("%s at most %g %s", t.of, t.bound, res.unit)
	case t.ceiling:
		v.goal = fmt.Sprintf("%s within %g× %s", t.of, t.bound, t.against)
	default:
		v.goal = fmt.Sprintf("%s %g× as fast as %s", t.of, t.bound, t.against)
	}
	if res.values[t.of] == nil || t.against != "" && res.values[t.against] == nil {
		v.outcome = "not run"
		return v
	}
	got, unit := res.median(t.of), "×"
	switch {
	case t.against == "":
		unit = " " + res.unit
	case t.ceiling:
		got /= res.median(t.against)
	default:
		got = res.median(t.against) / got
	}
	v.measured = number(got) + unit
	switch {
	case t.kind == libxtc:
		v.outcome = "for reference"
	case t.ceiling && got <= t.bound, !t.ceiling && got >= t.bound:
		v.outcome = holds
	default:
		v.outcome = "MISSED"
	}
	return v
}

// number formats v with three significant digits, or all of its whole part.
func number(v float64) string {
	decimals := 0
	if a := math.Abs(v); a > 0 && a < 100 {
		decimals = min(4, 2-int(math.Floor(math.Log10(a))))
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
