package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

const (
	plotWidth   = 860
	plotLeft    = 70
	plotRight   = 660
	panelHeight = 200
	panelStep   = panelHeight + 70
	panelsTop   = 70
)

// colour is from Okabe and Ito's palette and then Tol's, which the colour-blind can tell apart.
func colour(i int) string {
	palette := []string{"#000000", "#0072b2", "#56b4e9", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#888888", "#f0e442", "#332288", "#882255"}
	return palette[i%len(palette)]
}

type canvas struct{ bytes.Buffer }

func (c *canvas) text(x, y float64, attrs, s string) {
	fmt.Fprintf(c, "<text x=\"%.0f\" y=\"%.0f\" %s>%s</text>\n", x, y, attrs, html.EscapeString(s))
}

func (c *canvas) line(attrs string, xy ...float64) {
	fmt.Fprintf(c, `<polyline fill="none" %s points="`, attrs)
	for _, v := range xy {
		fmt.Fprintf(c, "%.1f ", v)
	}
	c.WriteString("\"/>\n")
}

// plot draws one panel for each metric, with both axes logarithmic.
func (s *sweep) plot(title string) []byte {
	var c canvas
	fmt.Fprintf(&c, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n",
		plotWidth, panelsTop+len(metrics())*panelStep-30)
	c.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	c.text(plotLeft, 26, `font-size="15" font-weight="bold"`, title)
	for i, p := range s.paths {
		y, name := float64(panelsTop+10+22*i), p.name
		if s.off(i) != nil {
			name += " (fell back)"
		}
		c.line(s.stroke(i), plotRight+20, y, plotRight+50, y)
		c.text(plotRight+58, y+4, "", name)
	}
	for i, m := range metrics() {
		s.panel(&c, m, float64(panelsTop+i*panelStep))
	}
	c.WriteString("</svg>\n")
	return c.Bytes()
}

func (s *sweep) stroke(i int) string {
	attrs := fmt.Sprintf(`stroke="%s" stroke-width="2"`, colour(i))
	if s.off(i) != nil {
		attrs += ` stroke-dasharray="6 4"`
	}
	return attrs
}

func (s *sweep) panel(c *canvas, m metric, top float64) {
	c.text(plotLeft, top-10, `font-weight="bold"`, m.title)
	lo, hi := math.Inf(1), math.Inf(-1)
	for _, row := range s.cells {
		for _, cell := range row {
			if v := cell.median(m); v > 0 {
				lo, hi = min(lo, math.Floor(math.Log10(v))), max(hi, math.Floor(math.Log10(v))+1)
			}
		}
	}
	if lo > hi {
		return
	}
	first, last := float64(s.sizes[0]), float64(s.sizes[len(s.sizes)-1])
	x := func(size int) float64 {
		return plotLeft + (plotRight-plotLeft)*math.Log2(float64(size)/first)/max(1, math.Log2(last/first))
	}
	y := func(power float64) float64 { return top + panelHeight*(hi-power)/(hi-lo) }
	const grid = `stroke="#dddddd"`
	for power := lo; power <= hi; power++ {
		c.line(grid, plotLeft, y(power), plotRight, y(power))
		c.text(plotLeft-8, y(power)+4, `text-anchor="end"`, fmt.Sprintf("%.*f", int(max(0, -power)), math.Pow(10, power)))
	}
	for _, size := range s.sizes {
		c.line(grid, x(size), top, x(size), top+panelHeight)
		c.text(x(size), top+panelHeight+18, `text-anchor="middle"`, sizeName(size))
	}
	for i := range s.paths {
		var xy []float64
		for j, row := range s.cells {
			if v := row[i].median(m); v > 0 {
				px, py := x(s.sizes[j]), y(math.Log10(v))
				xy = append(xy, px, py)
				fmt.Fprintf(c, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"%s\"/>\n", px, py, colour(i))
			}
		}
		c.line(s.stroke(i), xy...)
	}
}
