package sqlite

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/internal/micros"
)

// A conn runs statements, each of which it prepares once. After an error it runs no more, so
// a transaction checks only at its end.
type conn struct {
	db       *sqlite3.Conn
	prepared map[string]*sqlite3.Stmt
	backups  []*sqlite3.Backup
	err      error
}

func (c *conn) close() error {
	if c.db == nil {
		return nil
	}
	for len(c.backups) > 0 {
		c.endBackup(c.backups[0])
	}
	for _, stmt := range c.prepared {
		_ = stmt.Close() // it repeats the error of its last use
	}
	err := c.db.Close()
	*c = conn{}
	return err
}

func (c *conn) endBackup(b *sqlite3.Backup) {
	c.backups = slices.DeleteFunc(c.backups, func(other *sqlite3.Backup) bool { return other == b })
	c.err = b.Close()
}

func (c *conn) script(sql string) {
	if c.err == nil {
		c.err = c.db.Exec(sql)
	}
}

// bind returns the statement with its arguments, or nil after an error.
func (c *conn) bind(sql string, args []any) *sqlite3.Stmt {
	stmt := c.prepared[sql]
	if stmt == nil && c.err == nil {
		if c.prepared == nil {
			c.prepared = map[string]*sqlite3.Stmt{}
		}
		if stmt, _, c.err = c.db.PrepareFlags(sql, sqlite3.PREPARE_PERSISTENT); c.err == nil {
			c.prepared[sql] = stmt
		}
	}
	for i := 0; i < len(args) && c.err == nil; i++ {
		c.err = bindOne(stmt, i+1, args[i])
	}
	if c.err != nil {
		return nil
	}
	return stmt
}

// bindOne makes a string a blob, since it may have any bytes.
func bindOne(stmt *sqlite3.Stmt, i int, arg any) error {
	switch v := arg.(type) {
	case durable.Kind:
		return stmt.BindText(i, string(v))
	case string:
		return stmt.BindBlob(i, []byte(v))
	case []byte:
		if v == nil {
			return stmt.BindNull(i)
		}
		return stmt.BindBlob(i, v)
	case int:
		return stmt.BindInt(i, v)
	case int64:
		return stmt.BindInt64(i, v)
	case bool:
		return stmt.BindBool(i, v)
	case time.Time:
		return stmt.BindInt64(i, micros.Of(v))
	}
	return fmt.Errorf("parameter %d has no SQL type", i)
}

// exec reports whether the statement changed a row.
func (c *conn) exec(sql string, args ...any) bool {
	if stmt := c.bind(sql, args); stmt != nil {
		c.err = stmt.Exec()
	}
	return c.err == nil && c.db.Changes() > 0
}

func (c *conn) rows(sql string, args ...any) iter.Seq[row] {
	stmt := c.bind(sql, args)
	return func(yield func(row) bool) {
		if stmt == nil {
			return
		}
		for stmt.Step() && yield(row{stmt}) { //nolint:revive // the condition is the loop
		}
		c.err = errors.Join(c.err, stmt.Reset())
	}
}

// number returns the first column of the only row, or zero.
func (c *conn) number(sql string, args ...any) (n int64) {
	for r := range c.rows(sql, args...) {
		n = r.ColumnInt64(0)
	}
	return n
}

type row struct{ *sqlite3.Stmt }

func (r row) string(i int) string  { return string(r.ColumnRawBlob(i)) }
func (r row) time(i int) time.Time { return micros.Time(r.ColumnInt64(i)) }

// bytes returns nil only for NULL.
func (r row) bytes(i int) []byte {
	if r.ColumnType(i) == sqlite3.NULL {
		return nil
	}
	return r.ColumnBlob(i, []byte{})
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot, and journals a rename itself
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
