package postgres

import (
	"cmp"
	"context"
	"slices"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/micros"
)

// server is the row, as s, of the server that u names.
const server = `LATERAL (SELECT * FROM @.servers WHERE kind = u.kind AND key = u.key LIMIT 1) s`

func nextTimer(after string) string {
	return `(SELECT due FROM @.timers WHERE kind = u.kind AND key = u.key AND NOT parked AND due > ` + after + ` ORDER BY due LIMIT 1)`
}

// The columns that a taskRow takes, but for the data.
const (
	messageColumns = `kind, key, seq, ''::bytea AS name, from_kind, from_key, method, sent, due, attempts, failure, parked`
	timerColumns   = `kind, key, 0::bigint AS seq, name, '' AS from_kind, ''::bytea AS from_key, method, sent, due, attempts, failure, parked`
)

type taskRow struct {
	durable.Task
	key, name, fromKey, method, failure []byte
	sent, due                           int64
}

func (r *taskRow) dest(first ...any) []any {
	return append(first, (*string)(&r.To.Kind), &r.key, &r.Seq, &r.name, (*string)(&r.From.Kind), &r.fromKey, &r.method,
		&r.sent, &r.due, &r.Attempts, &r.failure, &r.Parked, &r.Data)
}

func (r *taskRow) task() durable.Task {
	t := r.Task
	t.To.Key, t.Timer, t.From.Key, t.Method, t.Failure = string(r.key), string(r.name), string(r.fromKey), string(r.method), string(r.failure)
	t.Sent, t.Due = micros.Time(r.sent), micros.Time(r.due)
	return t
}

type queryPart = part[*durable.Query]

// Read is [durable.Store]'s.
func (s *Store) Read(ctx context.Context, queries []durable.Query) ([]durable.Result, error) {
	r := reading{s.newRequest(), queries, make([]durable.Result, len(queries))}
	r.servers()
	r.requests()
	r.messages()
	r.timers()
	return r.results, r.run(ctx)
}

// A reading has one statement for each sort of thing that its queries ask for.
type reading struct {
	*request
	queries []durable.Query
	results []durable.Result
}

// asking returns the queries whose limit is not zero, with their columns.
func (r reading) asking(limit func(*durable.Query) int) ([]queryPart, []column) {
	all, of := parts(r.queries, func(q *durable.Query) (durable.ID, []*durable.Query) {
		if limit(q) == 0 {
			return q.ID, nil
		}
		return q.ID, []*durable.Query{q}
	})
	return all, append(of, numbers("most", all, func(q *queryPart) int64 { return int64(limit(q.value)) }))
}

func (r reading) servers() {
	var p params
	var n, epoch int64
	var state []byte
	sql := `SELECT n, s.epoch, CASE WHEN u.wanted THEN s.state END FROM ` + p.table(
		ids("", r.queries, func(q *durable.Query) durable.ID { return q.ID }),
		flags("wanted", r.queries, func(q *durable.Query) bool { return q.State })) + `, ` + server
	r.query(sql, p, []any{&n, &epoch, &state}, func() { r.results[n-1].Epoch, r.results[n-1].State = epoch, state })
}

func (r reading) requests() {
	all, of := parts(r.queries, func(q *durable.Query) (durable.ID, []string) { return q.ID, q.Requests })
	if all == nil {
		return
	}
	var p params
	var n, expires int64
	var data []byte
	sql := `SELECT n, r.data, r.expires FROM ` + p.table(of, names("id", all, func(id *part[string]) string { return id.value })) +
		`, LATERAL (SELECT data, expires FROM @.requests WHERE kind = u.kind AND key = u.key AND id = u.id LIMIT 1) r`
	r.query(sql, p, []any{&n, &data, &expires}, func() {
		out := &r.results[all[n-1].of]
		out.Requests = append(out.Requests, durable.Request{ID: all[n-1].value, Data: data, Expires: micros.Time(expires)})
	})
}

func (r reading) messages() {
	all, of := r.asking(func(q *durable.Query) int { return q.Messages })
	if all == nil {
		return
	}
	var p params
	var skip string
	if senders, of := parts(r.queries, func(q *durable.Query) (durable.ID, []durable.ID) { return q.ID, q.Skip }); senders != nil {
		skip = ` AND (u.whole, from_kind, from_key) NOT IN (SELECT u.whole, u.from_kind, u.from_key FROM ` +
			p.table(of, ids("from_", senders, func(id *part[durable.ID]) durable.ID { return id.value })...) + `)`
	}
	var whole int64
	var row taskRow
	sql := `SELECT whole, m.* FROM ` + p.table(of) + `, LATERAL (SELECT ` + messageColumns + `, data FROM @.messages
		WHERE parked = false AND kind = u.kind AND key = u.key` + skip + ` ORDER BY seq LIMIT u.most) m`
	r.query(sql, p, row.dest(&whole), func() { r.results[whole-1].Messages = append(r.results[whole-1].Messages, row.task()) })
}

func (r reading) timers() {
	all, of := r.asking(func(q *durable.Query) int { return q.Timers })
	if all == nil {
		return
	}
	var p params
	var whole, next int64
	var row taskRow
	rows := p.table(of, numbers("now", all, func(q *queryPart) int64 { return micros.Of(q.value.Now) }))
	r.query(`SELECT whole, t.* FROM `+rows+`, LATERAL (SELECT `+timerColumns+`, data FROM @.timers
		WHERE kind = u.kind AND key = u.key AND NOT parked AND due <= u.now ORDER BY due, name LIMIT u.most) t`,
		p, row.dest(&whole), func() { r.results[whole-1].Timers = append(r.results[whole-1].Timers, row.task()) })
	r.query(`SELECT whole, coalesce(`+nextTimer("u.now")+`, 0) FROM `+rows,
		p, []any{&whole, &next}, func() { r.results[whole-1].NextTimer = micros.Time(next) })
}

// Keys is [durable.Store]'s.
func (s *Store) Keys(ctx context.Context, kind durable.Kind, from string, limit int) (keys []string, err error) {
	var key []byte
	err = s.newRequest().query(`SELECT key FROM @.servers WHERE kind = $1 AND key >= $2 AND expires IS NULL ORDER BY key LIMIT $3`,
		[]any{string(kind), []byte(from), limit}, []any{&key}, func() { keys = append(keys, string(key)) }).run(ctx)
	return keys, err
}

// Backlogs is [durable.Store]'s.
func (s *Store) Backlogs(ctx context.Context, kind durable.Kind, from string, limit int) (all []durable.Backlog, err error) {
	var key []byte
	var n int
	var oldest int64
	err = s.newRequest().query(`SELECT key, count(*), min(sent) FROM @.messages
		WHERE parked = false AND kind = $1 AND key >= $2 GROUP BY key ORDER BY key LIMIT $3`,
		[]any{string(kind), []byte(from), limit}, []any{&key, &n, &oldest}, func() {
			all = append(all, durable.Backlog{Key: string(key), Messages: n, Oldest: micros.Time(oldest)})
		}).run(ctx)
	return all, err
}

// Timers is [durable.Store]'s.
func (s *Store) Timers(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) (all []durable.Task, err error) {
	after = cmp.Or(after, new(durable.Task))
	var row taskRow
	err = s.newRequest().query(`SELECT `+timerColumns+`, NULL::bytea FROM @.timers
		WHERE kind = $1 AND NOT parked AND (due + 0, key, name) > ($2, $3, $4) ORDER BY due + 0, key, name LIMIT $5`,
		[]any{string(kind), micros.Of(after.Due), []byte(after.To.Key), []byte(after.Timer), limit},
		row.dest(), func() { all = append(all, row.task()) }).run(ctx)
	return all, err
}

// Parked is [durable.Store]'s.
func (s *Store) Parked(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) (all []durable.Task, err error) {
	after = cmp.Or(after, new(durable.Task))
	key, seq := after.To.Key, after.Seq
	if after.Timer != "" { // a server's messages come before its timers
		key, seq = key+"\x00", 0
	}
	var row taskRow
	add := func() { all = append(all, row.task()) }
	err = s.newRequest().query(`SELECT `+messageColumns+`, data FROM @.messages
		WHERE parked = true AND kind = $1 AND (key, seq) > ($2, $3) ORDER BY key, seq LIMIT $4`,
		[]any{string(kind), []byte(key), seq, limit}, row.dest(), add,
	).query(`SELECT `+timerColumns+`, data FROM @.timers WHERE parked AND kind = $1 AND (key, name) > ($2, $3) ORDER BY key, name LIMIT $4`,
		[]any{string(kind), []byte(after.To.Key), []byte(after.Timer), limit}, row.dest(), add,
	).run(ctx)
	slices.SortStableFunc(all, func(a, b durable.Task) int { return a.To.Compare(b.To) })
	return all[:min(len(all), limit)], err
}
