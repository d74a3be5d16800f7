package aio

import (
	"errors"
	"os"
)

// ErrLocked means that another open file holds the lock that [WithLock] asks for.
var ErrLocked = errors.New("locked by another user of the file")

// WithLock makes Open take the file's exclusive lock, or fail at once with [ErrLocked].
// The lock ends when the descriptor is closed or the program dies. It keeps out only
// those who ask for it, in this program or another. O_TRUNC would act before the
// lock is held, and is refused: use [File.Truncate].
func WithLock() Option { return func(c *config) { c.lock = true } }

// Close unlocks first, since a child that has been forked and not yet executed
// shares the descriptor, and would keep the lock.
func (f osFile) Close() error {
	if f.locked {
		return errors.Join(unlock(f.File), f.File.Close())
	}
	return f.File.Close()
}

func (f *File) lockOS(file *os.File) error {
	if err := lock(file); err != nil {
		_ = file.Close() // nothing was written
		return err
	}
	f.store = osFile{File: file, locked: true}
	return nil
}
