package postgres_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/golden"
	"github.com/goxtc/goxtc/durable/postgres"
	"github.com/goxtc/goxtc/durable/storetest"
	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/pgtest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

var ok, is = looptest.OK, looptest.Is

// The tests share a server, and each has a database of its own.
var (
	server    *pgtest.Server
	start     = sync.OnceValue(func() (err error) { server, err = pgtest.Start(); return err })
	databases int
)

func TestMain(m *testing.M) {
	defer func() {
		if server != nil {
			server.Close()
		}
	}()
	m.Run()
}

func newDatabase(t *testing.T) (url string) {
	if errors.Is(start(), pgtest.ErrMissing) {
		testenv.Missing(t, "initdb")
	}
	ok(t, start())
	databases++
	name := fmt.Sprint("test", databases)
	_, err := connect(t, server.URL(server.Addr, "postgres")).Exec(t.Context(), "CREATE DATABASE "+name)
	ok(t, err)
	return server.URL(server.Addr, name)
}

func connect(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url)
	ok(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func open(t *testing.T, url string, opts ...postgres.Option) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url, opts...)
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

func tool(t *testing.T, input []byte, name string, args ...string) []byte {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), server.Program(name), args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &complaints)
	}
	return out
}

// beyondMakeTest skips a test there, where its time would not fit.
func beyondMakeTest(t *testing.T) {
	if !testenv.Race {
		testenv.NeedLong(t)
	}
}

func TestContract(t *testing.T) {
	beyondMakeTest(t)
	url, n := newDatabase(t), 0
	storetest.Run(t, func(t *testing.T) durable.Store {
		n++
		return open(t, url, postgres.WithSchema(fmt.Sprint(`a "schema"; -- @ $1`, "\n", n)))
	})
}

func TestGoldenSample(t *testing.T) {
	const sample = "testdata/v1.sql"
	if *golden.Record {
		url := newDatabase(t)
		golden.Fill(t, open(t, url))
		dump := tool(t, nil, "pg_dump", "--inserts", "--no-owner", url)
		f, err := os.OpenFile(sample, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o666)
		ok(t, err)
		_, err = f.Write(regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*|)\n`).ReplaceAll(dump, nil))
		ok(t, errors.Join(err, f.Close()))
	}
	url := newDatabase(t)
	dump, err := os.ReadFile(sample)
	ok(t, err)
	_, err = connect(t, url).Exec(t.Context(), string(dump))
	ok(t, err)
	golden.Check(t, open(t, url))
}

func TestNodesThatStartAtOnceShareOneStore(t *testing.T) {
	url := newDatabase(t)
	ids := make([]string, 8)
	var wg sync.WaitGroup
	for i := range ids {
		wg.Go(func() {
			s, err := postgres.Open(t.Context(), url)
			if err != nil {
				t.Error(err)
				return
			}
			defer s.Close()
			ids[i] = s.ID()
		})
	}
	wg.Wait()
	for _, id := range ids {
		looptest.Equal(t, id, ids[0])
	}
}

func TestApplicationsOwnPool(t *testing.T) {
	pool := connect(t, newDatabase(t)+"&pool_max_conns=1&synchronous_commit=off")
	s, err := postgres.New(t.Context(), pool)
	ok(t, err)
	_, err = pool.Exec(t.Context(), `CREATE FUNCTION must_sync() RETURNS trigger LANGUAGE plpgsql AS
		$$ BEGIN ASSERT current_setting('synchronous_commit') = 'on'; RETURN NEW; END $$;
		CREATE TRIGGER must_sync BEFORE INSERT ON durable.servers FOR EACH ROW EXECUTE FUNCTION must_sync()`)
	ok(t, err)
	golden.Fill(t, s)
	ok(t, s.Close())
	_, err = s.Keys(t.Context(), "kind", "", 1)
	is(t, err, xtc.ErrClosed)

	var settings string
	ok(t, pool.QueryRow(t.Context(), `SELECT current_setting('synchronous_commit') || current_setting('enable_seqscan')`).Scan(&settings))
	looptest.Equal(t, settings, "offon")

	_, err = pool.Exec(t.Context(), `UPDATE durable.store SET version = 2`)
	ok(t, err)
	if _, err := postgres.New(t.Context(), pool); !strings.Contains(fmt.Sprint(err), "version 2") {
		t.Errorf("a newer schema gave %v", err)
	}
	_, err = postgres.New(t.Context(), pool, postgres.WithSchema(strings.Repeat("x", 64)))
	is(t, err, xtc.ErrInvalid)
}

func TestBackupUnderLoadIsOfOneMoment(t *testing.T) {
	beyondMakeTest(t)
	url := newDatabase(t)
	store := open(t, url)
	var dump []byte
	ledger.CheckBackup(t, store, func() { dump = tool(t, nil, "pg_dump", "--schema=durable", "--format=custom", url) }, func() durable.Store {
		url := newDatabase(t)
		tool(t, dump, "pg_restore", "--single-transaction", "--dbname", url)
		restored := open(t, url)
		looptest.Equal(t, restored.ID() != store.ID(), true)
		return restored
	})
}
