package call

import "context"

// The limits of a call's Metadata.
const (
	MaxMetadataPairs = 64
	MaxMetadataBytes = 16 << 10
)

// Metadata is keys and values in turn, which go with a call to another node. It is
// never changed once a context has it.
type Metadata []string

// MetadataKey is the context key of a Metadata.
type MetadataKey struct{}

// MetadataOf returns that of ctx.
func MetadataOf(ctx context.Context) Metadata {
	m, _ := ctx.Value(MetadataKey{}).(Metadata)
	return m
}
