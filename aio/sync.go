package aio

import (
	"context"
	"fmt"
)

// Sync makes the completed writes and the file's metadata durable, and flushes a
// device's cache. A new file's name also needs [SyncDir].
//
// After a failure the kernel may have dropped the data and forgotten it, so every
// later sync of this File fails too.
func (f *File) Sync(ctx context.Context) error {
	_, err := f.await(ctx, Sync, 0)
	return err
}

// Datasync is Sync without the metadata that reading does not need, such as times.
func (f *File) Datasync(ctx context.Context) error {
	_, err := f.await(ctx, Datasync, 0)
	return err
}

// beginSync lets one sync run at a time. Linux reports a lost write to only one caller,
// so a second sync could otherwise succeed before the first had told of its failure.
func (f *File) beginSync(r *request) {
	f.mu.Lock()
	busy := f.syncing
	if f.syncing = true; busy {
		f.syncs.Push(&r.node, r)
	}
	f.mu.Unlock()
	if !busy {
		r.dispatch()
	}
}

// endSync makes a failure last, and begins the next sync.
func (f *File) endSync(err error) error {
	f.mu.Lock()
	if f.syncErr != nil {
		err = fmt.Errorf("an earlier sync failed: %w", f.syncErr)
	} else {
		f.syncErr = err
	}
	next := f.syncs.Pop()
	f.syncing = next != nil
	f.mu.Unlock()
	if next != nil {
		f.engine.submit(next)
	}
	return err
}
