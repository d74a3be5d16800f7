// Package postgres is a [durable.Store] that many nodes share, on PostgreSQL 13 or later.
//
// Each change is one statement, so a node that freezes or is cut off holds no lock. A commit
// waits for the disk even if synchronous_commit is off. The Store must reach the primary, and a
// standby may take over only if it has every commit, as a synchronous one does.
package postgres

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/goxtc/goxtc/xtc"
)

const version = 1

//go:embed schema.sql
var tables string

// A Store is a [durable.Store].
type Store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	schema   string
	id       string
	closed   atomic.Bool
	texts    sync.Map // statements with the schema filled in
}

// An Option configures a Store.
type Option func(*Store)

// WithSchema keeps the tables in the given schema rather than in "durable". The name has 1 to
// 63 bytes. Stores in different schemas have nothing in common.
func WithSchema(name string) Option { return func(s *Store) { s.schema = name } }

// Open takes a connection string as pgx does, and creates the schema and its tables if need be.
// It refuses those of a newer release.
func Open(ctx context.Context, url string, opts ...Option) (*Store, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	s, err := New(ctx, pool, opts...)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownsPool = true
	return s, nil
}

// New is Open on the application's own pool, of which a System uses up to three connections at
// a time. The Store changes no setting of theirs beyond its own transactions.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Option) (*Store, error) {
	s := &Store{pool: pool, schema: "durable"}
	for _, opt := range opts {
		if opt != nil {
			opt(s)
		}
	}
	if pool == nil || s.schema == "" || len(s.schema) > 63 || strings.Contains(s.schema, "\x00") {
		return nil, fmt.Errorf("%w: postgres: the pool is nil, or the schema's name is not 1 to 63 bytes of text", xtc.ErrInvalid)
	}
	err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return s.prepare(ctx, tx) })
	if err != nil {
		return nil, fmt.Errorf("postgres: opening the schema %q: %w", s.schema, err)
	}
	return s, nil
}

func (s *Store) prepare(ctx context.Context, tx pgx.Tx) error {
	// Nodes that start at once take turns, and one that freezes here loses its turn.
	_, err := tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '30s', true),
		pg_advisory_xact_lock(hashtext('goxtc durable'), hashtext($1))`, s.schema)
	if err != nil {
		return err
	}
	var hasSchema, hasTables bool
	err = tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'store')`, s.schema).Scan(&hasSchema, &hasTables)
	if err == nil && !hasSchema { // IF NOT EXISTS would need the right to create one
		_, err = tx.Exec(ctx, s.sql(`CREATE SCHEMA @`))
	}
	if err == nil && !hasTables {
		_, err = tx.Exec(ctx, s.sql(strings.Replace(tables, "@ stands for the schema.", "", 1)))
	}
	if err != nil {
		return err
	}
	var found int
	if err := tx.QueryRow(ctx, s.sql(`SELECT version FROM @.store`)).Scan(&found); err != nil {
		return err
	}
	if found != version {
		return fmt.Errorf("it has version %d, and this release knows only %d", found, version)
	}
	// A copy made from a dump has the same id, but other object numbers.
	return tx.QueryRow(ctx, s.sql(`SELECT concat_ws(':', 'postgres', s.id, d.oid, s.tableoid)
		FROM @.store s, pg_database d WHERE d.datname = current_database()`)).Scan(&s.id)
}

// ID is [durable.Store]'s.
func (s *Store) ID() string { return s.id }

// Close closes the pool if [Open] made it.
func (s *Store) Close() error {
	if !s.closed.Swap(true) && s.ownsPool {
		s.pool.Close()
	}
	return nil
}

// sql puts the schema in place of each @.
func (s *Store) sql(text string) string {
	filled, ok := s.texts.Load(text)
	if !ok {
		filled, _ = s.texts.LoadOrStore(text, strings.ReplaceAll(text, "@", pgx.Identifier{s.schema}.Sanitize()))
	}
	return filled.(string)
}

// settings begin each transaction. The tables of a queue swing between empty and huge faster
// than their statistics follow, so the planner is left only the indexes.
const settings = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true),
	CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END`

// A request is statements that make one transaction and one round trip.
type request struct {
	store *Store
	batch pgx.Batch
}

func (s *Store) newRequest() *request {
	r := &request{store: s}
	r.batch.Queue(settings)
	return r
}

// query adds a statement. Each row is scanned into dest, and then each is called unless it is nil.
func (r *request) query(sql string, args, dest []any, each func()) *request {
	r.batch.Queue(r.store.sql(sql), args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, func() error {
			if each != nil {
				each()
			}
			return nil
		})
		return err
	})
	return r
}

func (r *request) run(ctx context.Context) error {
	err := xtc.ErrClosed
	if !r.store.closed.Load() {
		if err = r.store.pool.SendBatch(ctx, &r.batch).Close(); err == nil {
			return nil
		}
	}
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
		err = errors.Join(err, ctx.Err())
	}
	return fmt.Errorf("postgres: %w", err)
}
