package svr

import (
	"context"
	"iter"

	"github.com/goxtc/goxtc/internal/call"
)

// WithMetadata returns a context whose calls and casts carry value under key, in
// place of any earlier one. A handler's context has its caller's metadata, and so
// passes it on. Unlike other values of a context it also crosses to other nodes,
// where more than 64 keys or 16 KiB fail the call with [xtc.ErrTooLarge].
func WithMetadata(ctx context.Context, key, value string) context.Context {
	var m call.Metadata
	for k, v := range AllMetadata(ctx) {
		if k != key {
			m = append(m, k, v)
		}
	}
	return context.WithValue(ctx, call.MetadataKey{}, append(m, key, value))
}

// Metadata returns the value that ctx carries under key, or "".
func Metadata(ctx context.Context, key string) string {
	for k, v := range AllMetadata(ctx) {
		if k == key {
			return v
		}
	}
	return ""
}

// AllMetadata yields the keys and values that ctx carries.
func AllMetadata(ctx context.Context) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for m := call.MetadataOf(ctx); len(m) > 0 && yield(m[0], m[1]); {
			m = m[2:]
		}
	}
}
