package postgres

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/goxtc/goxtc/durable"
)

// A column is one field of many rows, as an array parameter.
type column struct {
	name, sqlType string
	values        any
}

func each[T, V any](rows []T, get func(*T) V) []V {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = get(&rows[i])
	}
	return values
}

func numbers[T any](name string, rows []T, get func(*T) int64) column {
	return column{name, "bigint", each(rows, get)}
}

func flags[T any](name string, rows []T, get func(*T) bool) column {
	return column{name, "boolean", each(rows, get)}
}

// blobs makes nil NULL.
func blobs[T any](name string, rows []T, get func(*T) []byte) column {
	return column{name, "bytea", pgtype.FlatArray[[]byte](each(rows, get))}
}

// names are blobs, since text cannot hold every byte.
func names[T any](name string, rows []T, get func(*T) string) column {
	return blobs(name, rows, func(row *T) []byte { return []byte(get(row)) })
}

func ids[T any](prefix string, rows []T, get func(*T) durable.ID) []column {
	return []column{
		{prefix + "kind", "text", each(rows, func(row *T) string { return string(get(row).Kind) })},
		names(prefix+"key", rows, func(row *T) string { return get(row).Key }),
	}
}

// params collects a statement's arguments.
type params []any

// table returns SQL for the rows that the columns make, as u. They are numbered from 1 in u.n.
func (p *params) table(first []column, more ...column) string {
	var arrays, labels []string
	for _, c := range slices.Concat(first, more) {
		*p = append(*p, c.values)
		arrays, labels = append(arrays, fmt.Sprintf("$%d::%s[]", len(*p), c.sqlType)), append(labels, c.name)
	}
	return "unnest(" + strings.Join(arrays, ", ") + ") WITH ORDINALITY u(" + strings.Join(labels, ", ") + ", n)"
}

// A part is one of the things in a write or a query.
type part[T any] struct {
	of    int // the index of that
	id    durable.ID
	value T
}

// parts returns those of all the wholes in one list, and the columns kind, key and whole for it.
func parts[W, T any](wholes []W, get func(*W) (durable.ID, []T)) ([]part[T], []column) {
	var all []part[T]
	for i := range wholes {
		id, values := get(&wholes[i])
		for _, v := range values {
			all = append(all, part[T]{i, id, v})
		}
	}
	if all == nil {
		return nil, nil
	}
	whole := numbers("whole", all, func(p *part[T]) int64 { return int64(p.of) + 1 })
	return all, append(ids("", all, func(p *part[T]) durable.ID { return p.id }), whole)
}

// order returns the indexes of rows by their IDs. Statements lock servers in that order, so
// that two cannot deadlock.
func order[T any](rows []T, get func(*T) durable.ID) []int {
	indexes := make([]int, len(rows))
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(a, b int) int { return get(&rows[a]).Compare(get(&rows[b])) })
	return indexes
}
