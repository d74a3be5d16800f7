package xtc

import (
	"context"
	"strings"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/panel"
)

// A Table is part of a panel on the live page of package observe. The page shows up to 200
// rows, 16 columns and 256 bytes of each text.
type Table struct {
	_       struct{}
	Title   string
	Columns []string
	Rows    [][]string
	Warning string // if not empty, it stands out above the rows
}

// AddPanel puts tables on the loop's live page until remove is called. Read runs only while a
// page is open, about every two seconds, under a context that ends after two.
func (l *Loop) AddPanel(title string, read func(context.Context) ([]Table, error)) (remove func()) {
	return panel.Add((*core.Loop)(l), &panel.Panel[Table]{Title: title, Read: read})
}

// maxMark bounds the text of a Mark.
const maxMark = 256

// Mark gives the flight recorder of package observe, if that is on, a line of up to 256 bytes.
// It counts as an event of the process that ctx comes from, if there is one.
func (l *Loop) Mark(ctx context.Context, what string) {
	if len(what) > maxMark {
		what = strings.Clone(what[:maxMark])
	}
	(*core.Loop)(l).Mark(core.From(ctx), nil, what)
}
