package sqlite_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/golden"
	"github.com/goxtc/goxtc/durable/sqlite"
	"github.com/goxtc/goxtc/durable/storetest"
	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

var ok, is = looptest.OK, looptest.Is

func temp(t *testing.T) string { return filepath.Join(t.TempDir(), "store #1%20.db") }

func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), path)
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) durable.Store { return open(t, temp(t)) })
}

func TestGoldenSample(t *testing.T) {
	const sample = "testdata/v1.db"
	if *golden.Record {
		s := open(t, temp(t))
		golden.Fill(t, s)
		ok(t, s.Backup(t.Context(), sample))
	}
	data, err := os.ReadFile(sample)
	ok(t, err)
	path := temp(t)
	ok(t, os.WriteFile(path, data, 0o600))
	golden.Check(t, open(t, path))
}

func TestFileHasOneUser(t *testing.T) {
	path := temp(t)
	for range 2 { // when it is new, and when it is not
		s := open(t, path)
		_, err := sqlite.Open(t.Context(), path)
		is(t, err, sqlite.ErrLocked)
		looptest.Equal(t, s.Pragma("journal_mode")+" "+s.Pragma("synchronous"), "wal 2")
		ok(t, s.Close())
		_, err = s.Keys(t.Context(), "kind", "", 1)
		is(t, err, xtc.ErrClosed)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Error(info.Mode(), err)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	script := func(path, sql string) {
		db, err := sqlite3.OpenFlags(path, sqlite3.OPEN_READWRITE|sqlite3.OPEN_CREATE)
		ok(t, err)
		ok(t, errors.Join(db.Exec(sql), db.Close()))
	}
	for want, create := range map[string]func(string){
		"another application": func(path string) { script(path, "CREATE TABLE mine (x)") },
		"not a database":      func(path string) { ok(t, os.WriteFile(path, []byte(strings.Repeat("text", 99)), 0o600)) },
		"version 2": func(path string) {
			ok(t, open(t, path).Close())
			script(path, "PRAGMA user_version = 2")
		},
	} {
		path := temp(t)
		create(path)
		before, _ := os.ReadFile(path)
		_, err := sqlite.Open(t.Context(), path)
		if after, _ := os.ReadFile(path); !strings.Contains(fmt.Sprint(err), want) || string(before) != string(after) {
			t.Errorf("got %v, want %q and no change", err, want)
		}
	}
}

func start(t *testing.T, p *proc.Proc, store durable.Store) *durable.System {
	s, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{ledger.Def(0)}})
	ok(t, err)
	looptest.Start(t, p, s)
	return s
}

func TestBackupUnderLoadIsOfOneMoment(t *testing.T) {
	path := temp(t)
	store := open(t, temp(t))
	ledger.CheckBackup(t, store, func() { ok(t, store.Backup(t.Context(), path)) }, func() durable.Store { return open(t, path) })
	is(t, store.Backup(t.Context(), path), fs.ErrExist)
}

func TestServiceResumesWhenThereIsRoom(t *testing.T) {
	store := open(t, temp(t))
	looptest.Run(t, func(p *proc.Proc) {
		to := start(t, p, store).Addr(ledger.Kind.ID("a"))
		store.Pragma("max_page_count = 1") // which means no more than it has
		acknowledged := 0
		for {
			f := ledger.Do.Go(p, to, ledger.Op{Verb: ledger.Remind, After: time.Hour})
			answered := func() bool {
				ctx, cancel := context.WithTimeout(p, 20*time.Millisecond)
				defer cancel()
				_, err := f.Wait(ctx)
				return err == nil
			}
			for !answered() {
				if strings.Contains(strings.Join(looptest.Log(p.Loop()), ""), "disk is full") {
					store.Pragma("max_page_count = 1000000")
					ops, err := f.Wait(p)
					ok(t, err)
					looptest.Equal(t, ops, acknowledged+1)
					return
				}
			}
			acknowledged++
		}
	})
}
