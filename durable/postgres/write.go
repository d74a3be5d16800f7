package postgres

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/micros"
)

// The statements here find each row by a subquery on its key, and then change it by its ctid.
// A join would let the planner read a whole table that it believes to be small.

// Commit is [durable.Store]'s.
func (s *Store) Commit(ctx context.Context, unsorted []durable.Write) ([]bool, error) {
	idOf := func(w *durable.Write) durable.ID { return w.ID }
	indexes := order(unsorted, idOf)
	writes := each(indexes, func(i *int) durable.Write { return unsorted[*i] })

	var p params
	sql := `WITH updated AS (
		UPDATE @.servers s SET state = w.state, calls = w.calls, expires = nullif(w.expires, 0)
		FROM (SELECT u.*, (SELECT ctid FROM @.servers WHERE kind = u.kind AND key = u.key) AS place FROM ` +
		p.table(ids("", writes, idOf),
			numbers("epoch", writes, func(w *durable.Write) int64 { return w.Epoch }),
			numbers("expires", writes, func(w *durable.Write) int64 { return micros.Of(w.Expires) }),
			blobs("state", writes, func(w *durable.Write) []byte { return w.State }),
			blobs("calls", writes, func(w *durable.Write) []byte { return w.Calls })) + ` OFFSET 0) w
		WHERE s.ctid = w.place AND s.epoch = w.epoch RETURNING w.n
	), applied AS (SELECT array_agg(n) AS writes FROM updated)` +
		p.messages(writes) + p.timers(writes) + p.requests(writes) + ` SELECT writes FROM applied`

	var applied []int64
	if err := s.newRequest().query(sql, p, []any{&applied}, nil).run(ctx); err != nil {
		return nil, err
	}
	fenced := each(writes, func(*durable.Write) bool { return true })
	for _, n := range applied {
		fenced[indexes[n-1]] = false
	}
	return fenced, nil
}

// ifApplied keeps the parts of the writes that have passed the fence.
const ifApplied = ` WHERE u.whole = ANY ((SELECT writes FROM applied)::bigint[])`

type taskPart = part[durable.Task]

// content returns the columns that are set when a task is made.
func content(tasks []taskPart) []column {
	return []column{
		names("method", tasks, func(t *taskPart) string { return t.value.Method }),
		numbers("sent", tasks, func(t *taskPart) int64 { return micros.Of(t.value.Sent) }),
		blobs("data", tasks, func(t *taskPart) []byte { return t.value.Data }),
	}
}

// progress returns those that change when it fails.
func progress(tasks []taskPart) []column {
	return []column{
		numbers("due", tasks, func(t *taskPart) int64 { return micros.Of(t.value.Due) }),
		numbers("attempts", tasks, func(t *taskPart) int64 { return int64(t.value.Attempts) }),
		names("failure", tasks, func(t *taskPart) string { return t.value.Failure }),
		flags("parked", tasks, func(t *taskPart) bool { return t.value.Parked }),
	}
}

func (p *params) messages(writes []durable.Write) (sql string) {
	const place = `(SELECT ctid FROM @.messages WHERE parked = false AND kind = u.kind AND key = u.key AND seq = u.seq)`
	if seqs, of := parts(writes, func(w *durable.Write) (durable.ID, []int64) { return w.ID, w.Handled }); seqs != nil {
		sql += `, handled AS (DELETE FROM @.messages WHERE ctid = ANY (ARRAY(SELECT ` + place + ` FROM ` +
			p.table(of, numbers("seq", seqs, func(s *part[int64]) int64 { return s.value })) + ifApplied + `)))`
	}
	if tasks, of := parts(writes, func(w *durable.Write) (durable.ID, []durable.Task) { return w.ID, w.Failed }); tasks != nil {
		of = append(of, numbers("seq", tasks, func(t *taskPart) int64 { return t.value.Seq }))
		sql += `, failed AS (UPDATE @.messages m SET due = f.due, attempts = f.attempts, failure = f.failure, parked = f.parked
			FROM (SELECT u.*, ` + place + ` AS place FROM ` + p.table(of, progress(tasks)...) + ifApplied + ` OFFSET 0) f WHERE m.ctid = f.place)`
	}
	if tasks, of := parts(writes, func(w *durable.Write) (durable.ID, []durable.Task) { return w.ID, w.Send }); tasks != nil {
		of = append(of, ids("to_", tasks, func(t *taskPart) durable.ID { return t.value.To })...)
		sql += `, sent AS (INSERT INTO @.messages (kind, key, from_kind, from_key, method, sent, data)
			SELECT to_kind, to_key, kind, key, method, sent, data FROM ` + p.table(of, content(tasks)...) + ifApplied + ` ORDER BY n)`
	}
	return sql
}

func (p *params) timers(writes []durable.Write) (sql string) {
	var notSet string // one statement cannot both delete and replace a row
	if tasks, of := parts(writes, func(w *durable.Write) (durable.ID, []durable.Task) { return w.ID, w.SetTimers }); tasks != nil {
		of = append(append(of, names("name", tasks, func(t *taskPart) string { return t.value.Timer })), content(tasks)...)
		sql += `, setting AS MATERIALIZED (SELECT * FROM ` + p.table(of, progress(tasks)...) + ifApplied + `),
			timers_set AS (INSERT INTO @.timers SELECT kind, key, name, method, sent, due, attempts, failure, parked, data FROM setting
			ON CONFLICT (kind, key, name) DO UPDATE SET (method, sent, due, attempts, failure, parked, data) =
				(excluded.method, excluded.sent, excluded.due, excluded.attempts, excluded.failure, excluded.parked, excluded.data))`
		notSet = ` AND (kind, key, name) NOT IN (SELECT kind, key, name FROM setting)`
	}
	if all, of := parts(writes, func(w *durable.Write) (durable.ID, []struct{}) {
		if w.ClearTimers {
			return w.ID, make([]struct{}, 1)
		}
		return w.ID, nil
	}); all != nil {
		sql += `, cleared AS (DELETE FROM @.timers WHERE ctid = ANY (ARRAY(SELECT t.ctid FROM ` + p.table(of) +
			`, LATERAL (SELECT ctid FROM @.timers WHERE kind = u.kind AND key = u.key` + notSet + ` OFFSET 0) t` + ifApplied + `)))`
	}
	if stops, of := parts(writes, func(w *durable.Write) (durable.ID, []string) { return w.ID, w.StopTimers }); stops != nil {
		sql += `, stopped AS (DELETE FROM @.timers WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM @.timers WHERE kind = u.kind AND key = u.key AND name = u.name) FROM ` +
			p.table(of, names("name", stops, func(s *part[string]) string { return s.value })) + ifApplied + `)))`
	}
	return sql
}

func (p *params) requests(writes []durable.Write) string {
	type request = part[durable.Request]
	all, of := parts(writes, func(w *durable.Write) (durable.ID, []durable.Request) { return w.ID, w.Requests })
	if all == nil {
		return ""
	}
	return `, recorded AS (INSERT INTO @.requests SELECT kind, key, id, expires, data FROM ` + p.table(of,
		names("id", all, func(r *request) string { return r.value.ID }),
		numbers("expires", all, func(r *request) int64 { return micros.Of(r.value.Expires) }),
		blobs("data", all, func(r *request) []byte { return r.value.Data })) + ifApplied + `
		ON CONFLICT (kind, key, id) DO UPDATE SET expires = excluded.expires, data = excluded.data)`
}

// Load is [durable.Store]'s. The state comes by a request of its own, since PostgreSQL would
// keep the locks until a slow node had read a long result.
func (s *Store) Load(ctx context.Context, unsorted []durable.ID, expires time.Time) ([]durable.Record, error) {
	itself := func(id *durable.ID) durable.ID { return *id }
	indexes := order(unsorted, itself)
	sorted := each(indexes, func(i *int) durable.ID { return unsorted[*i] })
	p := params{micros.Of(expires)}
	rows := p.table(ids("", sorted, itself))

	var epochs []int64 // in the order of the insert
	if err := s.newRequest().query(`WITH loaded AS (
		INSERT INTO @.servers AS s (kind, key, expires) SELECT kind, key, $1 FROM `+rows+` ORDER BY n
		ON CONFLICT (kind, key) DO UPDATE SET epoch = DEFAULT, expires = CASE WHEN s.expires IS NOT NULL THEN excluded.expires END
		RETURNING kind, key, epoch) SELECT array_agg(epoch ORDER BY kind, key) FROM loaded`, p, []any{&epochs}, nil).run(ctx); err != nil {
		return nil, err
	}

	records := make([]durable.Record, len(sorted))
	var r durable.Record
	var n, due int64
	p = nil
	sql := `SELECT n, s.state, s.calls, coalesce(` + nextTimer("0") + `, 0),
		(SELECT true FROM @.messages WHERE parked = false AND kind = u.kind AND key = u.key LIMIT 1) IS NOT NULL
		FROM ` + p.table(ids("", sorted, itself)) + ` LEFT JOIN ` + server + ` ON true`
	return records, s.newRequest().query(sql, p, []any{&n, &r.State, &r.Calls, &due, &r.HasMessages}, func() {
		r.Epoch, r.NextTimer = epochs[n-1], micros.Time(due)
		records[indexes[n-1]] = r
	}).run(ctx)
}

// Sweep is [durable.Store]'s.
func (s *Store) Sweep(ctx context.Context, now time.Time, limit int) (more bool, err error) {
	remove := func(table string) string {
		return table + ` AS (DELETE FROM @.` + table + ` WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM @.` + table + ` WHERE expires <= $1 LIMIT $2 FOR UPDATE SKIP LOCKED)) RETURNING 1)`
	}
	err = s.newRequest().query(`WITH `+remove("requests")+`, `+remove("servers")+`
		SELECT (SELECT count(*) FROM requests) = $2 OR (SELECT count(*) FROM servers) = $2`,
		[]any{micros.Of(now), int64(limit)}, []any{&more}, nil).run(ctx)
	return more, err
}

// Unpark is [durable.Store]'s. It locks the server before the task, as Commit does.
func (s *Store) Unpark(ctx context.Context, t durable.Task, discard bool) (found bool, err error) {
	table, column, value := "@.messages", "seq", any(t.Seq)
	if t.Seq == 0 {
		table, column, value = "@.timers", "name", []byte(t.Timer)
	}
	change := `UPDATE ` + table + ` SET parked = false, attempts = 0, failure = ''`
	if discard {
		change = `DELETE FROM ` + table
	}
	where := ` WHERE parked = true AND kind = $1 AND key = $2 AND ` + column + ` = $3`
	err = s.newRequest().query(`WITH fenced AS (
		INSERT INTO @.servers (kind, key, expires) SELECT kind, key, 1 FROM `+table+where+`
		ON CONFLICT (kind, key) DO UPDATE SET epoch = DEFAULT RETURNING 1
	), changed AS (`+change+where+` AND EXISTS (SELECT FROM fenced) RETURNING 1) SELECT EXISTS (SELECT FROM changed)`,
		[]any{string(t.To.Kind), []byte(t.To.Key), value}, []any{&found}, nil).run(ctx)
	return found, err
}
