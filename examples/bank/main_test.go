package main

import (
	"os"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/pgtest"
	"github.com/goxtc/goxtc/internal/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "serve" {
		main()
		return
	}
	m.Run()
}

func check(t *testing.T, out string, err error) {
	if err != nil || !strings.Contains(out, "killing a server") || !strings.HasSuffix(out, "the books balance\n") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestOnSQLite(t *testing.T) {
	var out strings.Builder
	err := onSQLite(t.Context(), &out)
	check(t, out.String(), err)
}

func TestOnPostgreSQL(t *testing.T) {
	testenv.NeedLong(t)
	db := pgtest.New(t)
	var out strings.Builder
	err := onPostgreSQL(t.Context(), &out, db.URL(db.Addr, "postgres"))
	check(t, out.String(), err)
}
