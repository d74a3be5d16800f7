// Package store is what a cluster needs of etcd, and has a stand-in for simulations.
package store

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNoLease means that a lease has run out, or has been revoked.
	ErrNoLease = errors.New("the lease is gone")

	// ErrNoSpace means that the store takes no puts until an operator has made room.
	ErrNoSpace = errors.New("etcd has a space alarm")

	// ErrCompacted means that the changes which a Watch is to report have been forgotten.
	ErrCompacted = errors.New("the revision has been compacted")
)

// A Lease deletes its keys when it ends.
type Lease int64

// A KV is a key as of some revision.
type KV struct {
	Key, Value        string
	Lease             Lease
	Created, Modified int64 // Created is zero if that change deleted it
}

// A Write changes a key if that was last modified at Rev, or is absent and Rev is zero. So it is
// harmless when it is repeated or late.
type Write struct {
	Key, Value string // an empty Value deletes
	Rev        int64
}

// A Store is one cluster's keys. Its reads are linearizable. While it cannot be reached, its
// methods wait until their context ends, and may have had effect even then.
type Store interface {
	// Grant returns a lease, and its time, which may be more than ttl.
	Grant(ctx context.Context, ttl time.Duration) (Lease, time.Duration, error)
	// Renew starts the time of a lease afresh, and returns the present revision. It tries once.
	Renew(ctx context.Context, l Lease) (rev int64, err error)
	// Revoke ends a lease, unless that has happened.
	Revoke(ctx context.Context, l Lease) error

	Revision(ctx context.Context) (int64, error)
	List(ctx context.Context) (kvs []KV, rev int64, err error)
	// Write applies, at one revision, the writes whose condition holds. No key is in it twice.
	Write(ctx context.Context, l Lease, writes []Write) error
	// Watch reports the changes after a revision, until ctx ends.
	Watch(ctx context.Context, after int64) Watch

	Close() error
}

// A Watch is a stream of changes. It can fall behind in silence.
type Watch interface {
	// Next returns changes in order, which are all of those up to rev.
	Next() (changes []KV, rev int64, err error)
	// AskProgress asks for Next to return soon, even with no changes. It may be ignored.
	AskProgress(ctx context.Context)
	Close()
}
