package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// countPrefix and a number name an empty file, which says that so many partitions
// have been made. Without it, one that was deleted would start again from record 0.
const countPrefix = "partitions."

// lock holds the whole directory, so that it stays ours while a partition restarts.
func (c Config) lock(p *proc.Proc) (proc.Body, error) {
	if c.Dir == "" || c.Partitions < 1 || c.Partitions > maxPartitions {
		return nil, fmt.Errorf("%w: kaka needs a directory and 1 to %d partitions", xtc.ErrInvalid, maxPartitions)
	}
	if err := aio.MkdirAll(p, c.Dir, 0o700); err != nil {
		return nil, err
	}
	f, err := aio.Open(p, filepath.Join(c.Dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600, aio.WithLock())
	if errors.Is(err, aio.ErrLocked) {
		return nil, fmt.Errorf("another kaka is using %s: %w", c.Dir, err)
	} else if err != nil {
		return nil, err
	}
	p.AtExit(func(error) { f.Close() })
	return proc.Handler(ignore), c.checkPartitions(p)
}

// checkPartitions refuses to hide a partition, or to go on without one.
func (c Config) checkPartitions(ctx context.Context) error {
	names, err := aio.List(ctx, c.Dir)
	if err != nil {
		return err
	}
	made := 0
	for _, name := range names {
		number, isCount := strings.CutPrefix(name, countPrefix)
		switch n, err := strconv.Atoi(number); {
		case err != nil:
		case isCount:
			made = max(made, n)
		case n >= c.Partitions:
			return fmt.Errorf("%w: %s has a partition %d, which a count of %d would hide", xtc.ErrInvalid, c.Dir, n, c.Partitions)
		}
	}
	for i := range made {
		files, err := aio.List(ctx, filepath.Join(c.Dir, strconv.Itoa(i)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if len(files) == 0 {
			return fmt.Errorf("%s had %d partitions, and partition %d is missing or empty", c.Dir, made, i)
		}
	}
	return nil
}

// count records the partitions, once they exist and before any takes a record.
func (c Config) count(p *proc.Proc) (proc.Body, error) {
	f, err := aio.Open(p, filepath.Join(c.Dir, countPrefix+strconv.Itoa(c.Partitions)), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	f.Close()
	return proc.Handler(ignore), aio.SyncDir(p, c.Dir)
}

func ignore(_ *proc.Proc, m proc.Msg) error {
	m.Release()
	return nil
}
