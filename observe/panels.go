package observe

import (
	"context"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/panel"
	"github.com/goxtc/goxtc/xtc"
)

// The bounds on a panel, as xtc.Table and xtc.Loop.AddPanel state them.
const (
	maxRows    = 200
	maxColumns = 16
	maxText    = 256
	panelTime  = 2 * time.Second
)

type panels struct {
	Version int         `json:"version"`
	Panels  []panelView `json:"panels"`
}

type panelView struct {
	Title  string  `json:"title"`
	Error  string  `json:"error,omitempty"`
	Tables []table `json:"tables"`
}

type table struct {
	Title   string     `json:"title"`
	Warning string     `json:"warning,omitempty"`
	Columns []string   `json:"columns"`
	Rows    [][]string `json:"rows"`
	More    int        `json:"more,omitempty"` // rows that are not listed
}

func (h *handler) panels(ctx context.Context) panels {
	all := panels{jsonVersion, []panelView{}}
	for _, p := range panel.All[xtc.Table](h.loop) {
		all.Panels = append(all.Panels, readPanel(ctx, p))
	}
	return all
}

func readPanel(ctx context.Context, p *panel.Panel[xtc.Table]) panelView {
	ctx, cancel := context.WithTimeout(ctx, panelTime)
	defer cancel()
	v := panelView{Title: shorten(p.Title), Tables: []table{}}
	tables, err := p.Read(ctx)
	if err != nil {
		v.Error = shorten(err.Error())
	}
	for _, t := range tables {
		shown := table{shorten(t.Title), shorten(t.Warning), cells(t.Columns), [][]string{}, max(0, len(t.Rows)-maxRows)}
		for _, r := range t.Rows[:len(t.Rows)-shown.More] {
			shown.Rows = append(shown.Rows, cells(r))
		}
		v.Tables = append(v.Tables, shown)
	}
	return v
}

func cells(texts []string) []string {
	shown := make([]string, min(len(texts), maxColumns))
	for i := range shown {
		shown[i] = shorten(texts[i])
	}
	return shown
}

func shorten(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}
