// Package client talks to a kaka server.
//
// A refusal matches [xtc.ErrInvalid], [errors.ErrUnsupported], [wal.ErrFailed] or
// [ErrUnavailable], and leaves the connection usable. A failure of the connection,
// or the end of a context during a request, closes it.
package client

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/examples/internal/kaka/wire"
	"github.com/goxtc/goxtc/examples/wal"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/xtc"
)

// ErrUnavailable means that a partition's process died during the request, or that
// its file could not be opened. Another try may succeed.
var ErrUnavailable = wire.ErrUnavailable

// A Client is one connection, for one goroutine at a time.
type Client struct {
	conn  *xnet.Conn
	reply xtc.Buf // the latest
}

// Dial connects to a server.
func Dial(ctx context.Context, addr string) (*Client, error) {
	conn, err := xnet.Dial(ctx, "tcp", addr, xnet.WithMaxFrame(wire.MaxFrame))
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn}, nil
}

// Close closes the connection.
func (c *Client) Close() error {
	c.reply.Release()
	return c.conn.Close()
}

// Produce appends records, and returns the index of the first once all are durable.
// After an error other than [xtc.ErrInvalid] and [xtc.ErrTooLarge], they or the first
// of them may still have been stored.
func (c *Client) Produce(ctx context.Context, partition uint16, records ...[]byte) (first uint64, err error) {
	pieces, size := [][]byte{wire.Request{Op: wire.Produce, Partition: partition}.Encode()}, 0
	for _, r := range records {
		header := wal.Header(r)
		if size += len(header) + len(r); len(r) > wal.MaxRecord || size > wal.MaxBatch {
			return 0, fmt.Errorf("%w: a record has at most %d bytes, and a batch %d", xtc.ErrTooLarge, wal.MaxRecord, wal.MaxBatch)
		}
		pieces = append(pieces, header, r)
	}
	_, err = c.ask(ctx, pieces, &first)
	return first, err
}

// Fetch returns some records from index from on, and the index that the partition's
// next record will get. There are none only if from is that index. They are valid
// until c's next call.
func (c *Client) Fetch(ctx context.Context, partition uint16, from uint64) (records [][]byte, end uint64, err error) {
	var first uint64
	data, err := c.ask(ctx, [][]byte{wire.Request{Op: wire.Fetch, Partition: partition, From: from}.Encode()}, &first, &end)
	if err != nil {
		return nil, 0, err
	}
	records, err = wal.Records(data)
	switch next := first + uint64(len(records)); {
	case err != nil:
		return nil, 0, fmt.Errorf("record %d of partition %d is damaged: %w", next, partition, err)
	case from < first || from > next || from == next && from != end:
		return nil, 0, fmt.Errorf("the server sent records %d up to %d when asked for %d", first, next, from)
	}
	return records[from-first:], end, nil
}

func (c *Client) ask(ctx context.Context, request [][]byte, numbers ...*uint64) ([]byte, error) {
	defer c.reply.Release() // only now, as the request may have been made of it
	err := c.conn.SendFramev(ctx, request...)
	if err == nil {
		c.reply, err = c.conn.RecvFrame(ctx)
	}
	if err != nil {
		c.conn.Close() // a late reply would pass for the next
		return nil, fmt.Errorf("no reply from %s: %w", c.conn.RemoteAddr(), err)
	}
	return wire.ParseReply(c.reply.Bytes(), numbers...)
}
