package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

type plottedRow struct {
	Class string   `xml:"class,attr"`
	Texts []string `xml:"text"`
	Dot   struct {
		X int `xml:"cx,attr"`
	} `xml:"circle"`
	Lines []struct {
		Class string `xml:"class,attr"`
		X     int    `xml:"x1,attr"`
	} `xml:"line"`
}

func readPlot(t *testing.T, path string) []plottedRow {
	t.Helper()
	var svg struct {
		Rows []plottedRow `xml:"g"`
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = xml.Unmarshal(data, &svg)
	}
	if err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(svg.Rows, func(r plottedRow) bool { return r.Class == "" })
}

func TestPlot(t *testing.T) {
	res := result{workload{name: "<a&b>", targets: []target{
		faster(final, goxtc, 2, otp),
		faster(final, goxtc, 1, channels),
		within(goxtc, 2, channels),
		faster(libxtc, goxtc, 1, otp), // these three are left out
		faster(final, goxtc, 1, protoactor),
		atMost(goxtc, 1),
	}}, map[string][]float64{goxtc: {100}, otp: {400}, channels: {25}}}
	path := filepath.Join(t.TempDir(), "plot.svg")
	if err := writePlot(path, "<about>", []result{res}); err != nil {
		t.Fatal(err)
	}
	// The axis runs from 1/4 to 4, so a doubling is a quarter of it.
	const doubling = (plotRight - plotLeft) / 4
	want := []struct {
		text       string
		dot, bound int
	}{
		{"<a&b>|goxtc against OTP|4.00×|2×|holds", 4, 3},
		{"<a&b>|goxtc against channels|0.250×|1×|missed", 0, 2},
		{"<a&b>|goxtc against channels|0.250×|0.5×|missed", 0, 1},
	}
	rows := readPlot(t, path)
	if len(rows) != len(want) {
		t.Fatalf("got %+v", rows)
	}
	for i, r := range rows {
		w, bound := want[i], r.Lines[len(r.Lines)-1]
		if strings.Join(r.Texts, "|") != w.text || !strings.HasSuffix(w.text, r.Class) ||
			r.Dot.X != plotLeft+w.dot*doubling || bound.Class != "bound" || bound.X != plotLeft+w.bound*doubling {
			t.Errorf("got %+v, want %+v", r, w)
		}
	}
}

func TestPlotFlag(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plot.svg")
	args := []string{"-run=^growth-group$", "-rounds=1", "-scale=0.005", "-markdown", "-plot", path}
	if err := run(t.Context(), args, io.Discard, io.Discard); err != nil {
		t.Fatal(err)
	}
	err := run(t.Context(), append(args, "-contenders=usual"), io.Discard, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "-plot") {
		t.Errorf("with nothing to draw: %v", err)
	}
	if rows := readPlot(t, path); len(rows) != 1 || rows[0].Texts[0] != "growth-group" {
		t.Errorf("got %+v", rows)
	}
}

func TestPercentile(t *testing.T) {
	for _, c := range [][3]int{{1, 50, 1}, {1, 99, 1}, {4, 50, 2}, {5, 50, 3}, {100, 99, 99}, {101, 99, 100}} {
		var ds []time.Duration
		for d := c[0]; d > 0; d-- {
			ds = append(ds, time.Duration(d))
		}
		if got := percentile(ds, c[1]); int(got) != c[2] {
			t.Errorf("p%d of 1 to %d is %d, want %d", c[1], c[0], got, c[2])
		}
	}
}
