package sqlite

import (
	"context"
	"slices"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/micros"
)

// The columns that scanTask reads, but for the data.
const (
	messageColumns = `key, seq, x'' AS name, from_kind, from_key, method, sent, due, attempts, failure, parked`
	timerColumns   = `key, 0, name, '', x'', method, sent, due, attempts, failure, parked`
)

func scanTask(kind durable.Kind, r row) durable.Task {
	return durable.Task{
		To: kind.ID(r.string(0)), Seq: r.ColumnInt64(1), Timer: r.string(2), From: durable.Kind(r.string(3)).ID(r.string(4)),
		Method: r.string(5), Sent: r.time(6), Due: r.time(7), Attempts: r.ColumnInt(8), Failure: r.string(9),
		Parked: r.ColumnBool(10), Data: r.bytes(11),
	}
}

func (c *conn) tasks(kind durable.Kind, sql string, args ...any) (all []durable.Task) {
	for r := range c.rows(sql, args...) {
		all = append(all, scanTask(kind, r))
	}
	return all
}

// count takes n numbers from the counter, and returns the one before them.
func (c *conn) count(n int) int64 {
	before := c.number(`SELECT last FROM counter`)
	c.exec(`UPDATE counter SET last = ?`, before+int64(n))
	return before
}

func (c *conn) nextTimer(id durable.ID, after time.Time) time.Time {
	return micros.Time(c.number(`SELECT due FROM timers INDEXED BY timers_by_server
		WHERE kind = ? AND key = ? AND due > ? AND NOT parked ORDER BY due LIMIT 1`, id.Kind, id.Key, after))
}

// Load is [durable.Store]'s.
func (s *Store) Load(ctx context.Context, ids []durable.ID, expires time.Time) ([]durable.Record, error) {
	records := make([]durable.Record, len(ids))
	return records, s.transact(ctx, func() {
		epoch := s.count(1) + 1
		for i, id := range ids {
			s.exec(`INSERT INTO servers (kind, key, epoch, expires) VALUES (?1, ?2, ?3, ?4)
				ON CONFLICT DO UPDATE SET epoch = ?3, expires = iif(expires IS NULL, NULL, ?4)`, id.Kind, id.Key, epoch, expires)
			for r := range s.rows(`SELECT state, calls, EXISTS (SELECT 1 FROM messages WHERE parked = 0 AND kind = ?1 AND key = ?2)
				FROM servers WHERE kind = ?1 AND key = ?2`, id.Kind, id.Key) {
				records[i] = durable.Record{Epoch: epoch, State: r.bytes(0), Calls: r.bytes(1), HasMessages: r.ColumnBool(2)}
			}
			records[i].NextTimer = s.nextTimer(id, time.Time{})
		}
	})
}

// Commit is [durable.Store]'s.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]bool, error) {
	fenced := make([]bool, len(writes))
	return fenced, s.transact(ctx, func() {
		var sent []durable.Task
		for i := range writes {
			w := &writes[i]
			fenced[i] = !s.exec(`UPDATE servers SET state = ?, calls = ?, expires = nullif(?, 0) WHERE kind = ? AND key = ? AND epoch = ?`,
				w.State, w.Calls, w.Expires, w.ID.Kind, w.ID.Key, w.Epoch)
			if !fenced[i] {
				s.apply(w)
				sent = append(sent, w.Send...)
			}
		}
		s.send(sent)
	})
}

func (c *conn) apply(w *durable.Write) {
	kind, key := w.ID.Kind, w.ID.Key
	for _, seq := range w.Handled {
		c.exec(`DELETE FROM messages WHERE seq = ?`, seq)
	}
	for _, m := range w.Failed {
		c.exec(`UPDATE messages SET due = ?, attempts = ?, failure = ?, parked = ? WHERE seq = ?`, m.Due, m.Attempts, m.Failure, m.Parked, m.Seq)
	}
	if w.ClearTimers {
		c.exec(`DELETE FROM timers WHERE kind = ? AND key = ?`, kind, key)
	}
	for _, name := range w.StopTimers {
		c.exec(`DELETE FROM timers WHERE kind = ? AND key = ? AND name = ?`, kind, key, name)
	}
	for _, t := range w.SetTimers {
		c.exec(`INSERT INTO timers VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
			ON CONFLICT DO UPDATE SET (method, sent, due, attempts, failure, parked, data) = (?4, ?5, ?6, ?7, ?8, ?9, ?10)`,
			kind, key, t.Timer, t.Method, t.Sent, t.Due, t.Attempts, t.Failure, t.Parked, t.Data)
	}
	for _, r := range w.Requests {
		c.exec(`INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?, ?)`, kind, key, r.ID, r.Expires, r.Data)
	}
}

func (c *conn) send(messages []durable.Task) {
	if len(messages) == 0 {
		return
	}
	seq := c.count(len(messages))
	for _, m := range messages {
		seq++
		c.exec(`INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0, x'', 0, ?)`,
			seq, m.To.Kind, m.To.Key, m.From.Kind, m.From.Key, m.Method, m.Sent, m.Data)
	}
}

// Read is [durable.Store]'s.
func (s *Store) Read(ctx context.Context, queries []durable.Query) ([]durable.Result, error) {
	results := make([]durable.Result, len(queries))
	return results, s.transact(ctx, func() {
		for i := range queries {
			s.read(&queries[i], &results[i])
		}
	})
}

func (c *conn) read(q *durable.Query, out *durable.Result) {
	kind, key := q.ID.Kind, q.ID.Key
	for r := range c.rows(`SELECT epoch, iif(?, state, NULL) FROM servers WHERE kind = ? AND key = ?`, q.State, kind, key) {
		out.Epoch, out.State = r.ColumnInt64(0), r.bytes(1)
	}
	for _, id := range q.Requests {
		for r := range c.rows(`SELECT data, expires FROM requests WHERE kind = ? AND key = ? AND id = ?`, kind, key, id) {
			out.Requests = append(out.Requests, durable.Request{ID: id, Data: r.bytes(0), Expires: r.time(1)})
		}
	}
	if q.Messages > 0 {
		for r := range c.rows(`SELECT `+messageColumns+`, data FROM messages INDEXED BY messages_by_server
			WHERE parked = 0 AND kind = ? AND key = ? ORDER BY seq`, kind, key) {
			if m := scanTask(kind, r); !slices.Contains(q.Skip, m.From) {
				if out.Messages = append(out.Messages, m); len(out.Messages) == q.Messages {
					break
				}
			}
		}
	}
	if q.Timers > 0 {
		out.Timers = c.tasks(kind, `SELECT `+timerColumns+`, data FROM timers INDEXED BY timers_by_server
			WHERE kind = ? AND key = ? AND due <= ? AND NOT parked ORDER BY due, name LIMIT ?`, kind, key, q.Now, q.Timers)
		out.NextTimer = c.nextTimer(q.ID, q.Now)
	}
}

// Sweep is [durable.Store]'s.
func (s *Store) Sweep(ctx context.Context, now time.Time, limit int) (more bool, err error) {
	err = s.transact(ctx, func() {
		for _, table := range []string{"requests", "servers"} {
			if s.exec(`DELETE FROM `+table+` WHERE rowid IN (SELECT rowid FROM `+table+` WHERE expires <= ? LIMIT ?)`, now, limit) {
				more = more || s.db.Changes() == int64(limit)
			}
		}
	})
	return more, err
}

// Keys is [durable.Store]'s.
func (s *Store) Keys(ctx context.Context, kind durable.Kind, from string, limit int) (keys []string, err error) {
	err = s.with(ctx, func() {
		for r := range s.rows(`SELECT key FROM servers WHERE kind = ? AND key >= ? AND expires IS NULL ORDER BY key LIMIT ?`, kind, from, limit) {
			keys = append(keys, r.string(0))
		}
	})
	return keys, err
}

// Backlogs is [durable.Store]'s.
func (s *Store) Backlogs(ctx context.Context, kind durable.Kind, from string, limit int) (all []durable.Backlog, err error) {
	err = s.with(ctx, func() {
		for r := range s.rows(`SELECT key, count(*), min(sent) FROM messages
			WHERE parked = 0 AND kind = ? AND key >= ? GROUP BY key ORDER BY key LIMIT ?`, kind, from, limit) {
			all = append(all, durable.Backlog{Key: r.string(0), Messages: r.ColumnInt(1), Oldest: r.time(2)})
		}
	})
	return all, err
}

// Timers is [durable.Store]'s.
func (s *Store) Timers(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) (all []durable.Task, err error) {
	if after == nil {
		after = new(durable.Task)
	}
	err = s.with(ctx, func() {
		all = s.tasks(kind, `SELECT `+timerColumns+`, NULL FROM timers INDEXED BY timers_by_due
			WHERE kind = ? AND (due, key, name) > (?, ?, ?) AND NOT parked ORDER BY due, key, name LIMIT ?`,
			kind, after.Due, after.To.Key, after.Timer, limit)
	})
	return all, err
}

// Parked is [durable.Store]'s.
func (s *Store) Parked(ctx context.Context, kind durable.Kind, after *durable.Task, limit int) (all []durable.Task, err error) {
	if after == nil {
		after = new(durable.Task)
	}
	err = s.with(ctx, func() {
		all = s.tasks(kind, `SELECT * FROM (SELECT `+messageColumns+`, data FROM messages
				WHERE parked = 1 AND kind = ?1 AND key >= ?2 AND (key, x'', seq) > (?2, ?3, ?4) ORDER BY key, seq LIMIT ?5)
			UNION ALL SELECT * FROM (SELECT `+timerColumns+`, data FROM timers INDEXED BY timers_parked
				WHERE parked AND kind = ?1 AND (key, name) > (?2, ?3) ORDER BY key, name LIMIT ?5)
			ORDER BY 1, 3, 2 LIMIT ?5`, kind, after.To.Key, after.Timer, after.Seq, limit)
	})
	return all, err
}

// Unpark is [durable.Store]'s.
func (s *Store) Unpark(ctx context.Context, t durable.Task, discard bool) (found bool, err error) {
	table, column, value := "messages", "seq", any(t.Seq)
	if t.Seq == 0 {
		table, column, value = "timers", "name", t.Timer
	}
	change := `UPDATE ` + table + ` SET parked = 0, attempts = 0, failure = x''`
	if discard {
		change = `DELETE FROM ` + table
	}
	err = s.transact(ctx, func() {
		if found = s.exec(change+` WHERE parked = 1 AND kind = ? AND key = ? AND `+column+` = ?`, t.To.Kind, t.To.Key, value); found {
			s.exec(`UPDATE servers SET epoch = ? WHERE kind = ? AND key = ?`, s.count(1)+1, t.To.Kind, t.To.Key)
		}
	})
	return found, err
}
