// Package sqlite is a [durable.Store] in one file, for one program on one machine. It needs no
// cgo and nothing installed.
//
// Each commit is synced to the disk. While the Store is open no other program can open the file,
// not even to read it: use [Store.Backup]. The file must not be on a network file system, and
// nodes of a cluster cannot share it; package postgres is for those.
package sqlite

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"

	"github.com/goxtc/goxtc/xtc"
)

// ErrLocked means that another Store or program has the file open.
var ErrLocked = errors.New("sqlite: the file is in use")

// The file's header says what it is.
const (
	applicationID = 0x78746364 // "xtcd"
	version       = 1
)

//go:embed schema.sql
var schema string

// A Store is a [durable.Store].
type Store struct {
	id   string
	turn chan struct{} // holds a token while the connection is in use
	conn               // the zero conn once it is closed
}

// Open creates the file if need be, for its owner alone to read. It refuses a file of another
// application, or of a newer release.
func Open(ctx context.Context, path string) (*Store, error) {
	s := &Store{id: "sqlite:" + rand.Text(), turn: make(chan struct{}, 1)}
	if err := s.open(ctx, path); err != nil {
		if errors.Is(err, sqlite3.BUSY) {
			err = ErrLocked
		}
		return nil, errors.Join(fmt.Errorf("sqlite: opening %q: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	path, err := filepath.Abs(path) // so that no name has a special meaning
	if err != nil {
		return err
	}
	if err := create(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if s.db, err = sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE); err != nil {
		return err
	}
	// The first transaction takes the lock for good.
	s.script(`PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; BEGIN EXCLUSIVE`)
	app, found, tables := s.number(`PRAGMA application_id`), s.number(`PRAGMA user_version`), s.number(`SELECT count(*) FROM sqlite_schema`)
	switch {
	case s.err != nil:
	case app == 0 && tables == 0:
		s.script(fmt.Sprintf(`%s; PRAGMA application_id = %d; PRAGMA user_version = %d`, schema, applicationID, version))
	case app != applicationID:
		return errors.New("it is the database of another application")
	case found != version:
		return fmt.Errorf("its schema has version %d, and this release knows only %d", found, version)
	}
	// A log of 32 MiB lets a page change many times for each time that it is copied to the file.
	s.script(`COMMIT; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864; PRAGMA cache_size = -65536`)
	return s.err
}

func create(path string) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// ID is [durable.Store]'s. It is new for each Open, since a copy of a file is another store.
func (s *Store) ID() string { return s.id }

// Close waits for the request in progress, and releases the file.
func (s *Store) Close() error {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	return s.close()
}

// with gives f the connection.
func (s *Store) with(ctx context.Context, f func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-s.turn }()
	if s.db == nil {
		return fmt.Errorf("sqlite: %w", xtc.ErrClosed)
	}
	s.err = nil
	if f(); s.err != nil {
		return fmt.Errorf("sqlite: %w", s.err)
	}
	return nil
}

// transact is with, in one transaction.
func (s *Store) transact(ctx context.Context, f func()) error {
	return s.with(ctx, func() {
		s.exec(`BEGIN`)
		f()
		if s.exec(`COMMIT`); s.err != nil && !s.db.GetAutocommit() {
			s.err = errors.Join(s.err, s.db.Exec(`ROLLBACK`))
		}
	})
}

// backupPages is how many are copied between two commits.
const backupPages = 1024

// Backup writes a copy of the store, as of one moment, to a file that must not exist. Commits go
// on meanwhile. The copy is whole and synced once it has its name, and [Open] takes it as it is.
func (s *Store) Backup(ctx context.Context, path string) error {
	if err := s.backup(ctx, path); err != nil {
		return fmt.Errorf("sqlite: backup to %q: %w", path, err)
	}
	return nil
}

func (s *Store) backup(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(path); err == nil {
		return fs.ErrExist
	}
	partial := path + ".partial-" + rand.Text()
	if err := create(partial); err != nil {
		return err
	}
	defer os.Remove(partial)
	var b *sqlite3.Backup
	err = s.with(ctx, func() {
		if b, s.err = s.db.BackupInit("main", partial); s.err == nil {
			s.backups = append(s.backups, b)
		}
	})
	if err != nil {
		return err
	}
	for done := false; !done && err == nil; {
		err = s.with(ctx, func() { done, s.err = b.Step(backupPages) })
	}
	if err := errors.Join(err, s.with(context.WithoutCancel(ctx), func() { s.endBackup(b) })); err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}
