package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/ncruces/go-sqlite3"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/postgres"
	"github.com/goxtc/goxtc/durable/sqlite"
	"github.com/goxtc/goxtc/internal/pgtest"
)

// A database makes empty stores, and tables for the baseline.
type database interface {
	name() string
	target() float64 // for updates
	start() error
	stop()
	newStore(context.Context) (store, error)
	newTable(ctx context.Context, keys int) (table, error)
}

type store interface {
	durable.Store
	Close() error
}

// A table's update is one transaction that reads a row, adds one to the count in it and writes it.
type table interface {
	update(ctx context.Context, k int) (count int, err error)
	Close() error
}

func increment(state []byte) int {
	n := binary.LittleEndian.Uint64(state) + 1
	binary.LittleEndian.PutUint64(state, n)
	return int(n)
}

type sqliteDB struct {
	dir   string
	files int
}

func (*sqliteDB) name() string    { return "sqlite" }
func (*sqliteDB) target() float64 { return 5 }
func (db *sqliteDB) stop()        { _ = os.RemoveAll(db.dir) }

func (db *sqliteDB) start() (err error) {
	db.dir, err = os.MkdirTemp("", "xtcbench")
	return err
}

func (db *sqliteDB) newPath() string {
	db.files++
	return filepath.Join(db.dir, key(db.files))
}

func (db *sqliteDB) newStore(ctx context.Context) (store, error) {
	return sqlite.Open(ctx, db.newPath())
}

// A sqliteTable has one connection with prepared statements, and the store's settings.
type sqliteTable struct {
	mu                         sync.Mutex
	conn                       *sqlite3.Conn
	begin, read, write, commit *sqlite3.Stmt
}

func (db *sqliteDB) newTable(_ context.Context, keys int) (table, error) {
	conn, err := sqlite3.OpenFlags(db.newPath(), sqlite3.OPEN_READWRITE|sqlite3.OPEN_CREATE)
	if err != nil {
		return nil, err
	}
	err = conn.Exec(fmt.Sprintf(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
		PRAGMA fullfsync = ON; PRAGMA cache_size = -65536;
		CREATE TABLE rows (key TEXT PRIMARY KEY, state BLOB) WITHOUT ROWID;
		WITH RECURSIVE k(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM k LIMIT %d) INSERT INTO rows SELECT n, zeroblob(%d) FROM k`, keys, stateSize))
	prepare := func(sql string) *sqlite3.Stmt {
		stmt, _, failed := conn.Prepare(sql)
		err = errors.Join(err, failed)
		return stmt
	}
	t := &sqliteTable{
		conn: conn, begin: prepare(`BEGIN IMMEDIATE`), read: prepare(`SELECT state FROM rows WHERE key = ?`),
		write: prepare(`UPDATE rows SET state = ? WHERE key = ?`), commit: prepare(`COMMIT`),
	}
	return t, err
}

func (t *sqliteTable) update(_ context.Context, k int) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := errors.Join(t.begin.Exec(), t.read.BindText(1, key(k))); err != nil || !t.read.Step() {
		return 0, errors.Join(errors.New("no row"), err, t.read.Err())
	}
	state := t.read.ColumnBlob(0, nil)
	return increment(state), errors.Join(t.read.Reset(), t.write.BindBlob(1, state), t.write.BindText(2, key(k)), t.write.Exec(), t.commit.Exec())
}

func (t *sqliteTable) Close() error {
	return errors.Join(t.begin.Close(), t.read.Close(), t.write.Close(), t.commit.Close(), t.conn.Close())
}

type postgresDB struct {
	server  *pgtest.Server
	schemas int
}

func (*postgresDB) name() string    { return "postgres" }
func (*postgresDB) target() float64 { return 7 }
func (db *postgresDB) url() string  { return db.server.URL(db.server.Addr, "postgres") }

func (db *postgresDB) start() (err error) {
	db.server, err = pgtest.Start()
	return err
}

func (db *postgresDB) stop() {
	if db.server != nil {
		db.server.Close()
	}
}

func (db *postgresDB) newStore(ctx context.Context) (store, error) {
	db.schemas++
	return postgres.Open(ctx, db.url(), postgres.WithSchema(key(db.schemas)))
}

type postgresTable struct{ pool *pgxpool.Pool }

func (db *postgresDB) newTable(ctx context.Context, keys int) (table, error) {
	pool, err := pgxpool.New(ctx, db.url()+"&pool_max_conns=16&pool_min_conns=16")
	if err != nil {
		return nil, err
	}
	_, err = pool.Exec(ctx, fmt.Sprintf(`DROP TABLE IF EXISTS rows;
		CREATE TABLE rows (key text COLLATE "C" PRIMARY KEY, state bytea) WITH (fillfactor = 70);
		INSERT INTO rows SELECT n, decode(repeat('00', %d), 'hex') FROM generate_series(0, %d) n; ANALYZE rows`, stateSize, keys-1))
	return postgresTable{pool}, err
}

func (t postgresTable) update(ctx context.Context, k int) (count int, err error) {
	err = pgx.BeginFunc(ctx, t.pool, func(tx pgx.Tx) error {
		var state []byte
		if err := tx.QueryRow(ctx, `SELECT state FROM rows WHERE key = $1 FOR UPDATE`, key(k)).Scan(&state); err != nil {
			return err
		}
		count = increment(state)
		_, err := tx.Exec(ctx, `UPDATE rows SET state = $1 WHERE key = $2`, state, key(k))
		return err
	})
	return count, err
}

func (t postgresTable) Close() error {
	t.pool.Close()
	return nil
}
