package observe

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// defaultLogBytes is room for some thousands of records.
const defaultLogBytes = 1 << 20

// LogOptions configure a [LogHandler].
type LogOptions struct {
	_ struct{}

	// Bytes bounds the records that wait to be printed. The default, also if it is
	// negative, is 1 MiB.
	Bytes int

	// Format returns the handler that turns records into bytes, with one Write for each,
	// as those of package slog do. The default is a [slog.TextHandler].
	Format func(io.Writer) slog.Handler
}

// A LogHandler is a [slog.Handler] that never waits for its output. It formats each
// record at once, so the caller may reuse what it logged, and queues the bytes. A record
// that does not fit is dropped whole and counted; the others come out in order, in one
// Write each. It runs a goroutine only while records wait.
type LogHandler struct {
	format slog.Handler
	queue  *logQueue
}

// NewLogHandler returns a handler that prints to w. The options may be nil.
func NewLogHandler(w io.Writer, opts *LogOptions) *LogHandler {
	q := &logQueue{w: w, room: defaultLogBytes}
	if opts != nil && opts.Bytes > 0 {
		q.room = opts.Bytes
	}
	if opts != nil && opts.Format != nil {
		return &LogHandler{opts.Format(q), q}
	}
	return &LogHandler{slog.NewTextHandler(q, nil), q}
}

// Enabled asks the format's handler.
func (h *LogHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.format.Enabled(ctx, level)
}

// Handle queues r, or drops it, which is not an error.
func (h *LogHandler) Handle(ctx context.Context, r slog.Record) error { return h.format.Handle(ctx, r) }

// WithAttrs returns a handler that shares h's queue.
func (h *LogHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &LogHandler{h.format.WithAttrs(attrs), h.queue}
}

// WithGroup returns a handler that shares h's queue.
func (h *LogHandler) WithGroup(name string) slog.Handler {
	return &LogHandler{h.format.WithGroup(name), h.queue}
}

// LogStats count records. Written is always the sum of the others.
type LogStats struct {
	_       struct{}
	Written uint64 // given to the handler
	Printed uint64
	Dropped uint64 // for want of room, or because the Write failed
	Queued  uint64
}

// Stats returns the counts of h and of the handlers that share its queue.
func (h *LogHandler) Stats() LogStats {
	h.queue.mu.Lock()
	defer h.queue.mu.Unlock()
	return h.queue.stats
}

// Flush waits until the records written so far have been printed or dropped. Call it
// before the program exits.
func (h *LogHandler) Flush(ctx context.Context) error {
	q := h.queue
	q.mu.Lock()
	latest := q.latest
	q.mu.Unlock()
	if latest == nil {
		return nil
	}
	core.Block(ctx)
	select {
	case <-latest.done:
		return nil
	case <-ctx.Done():
		return core.Err(ctx)
	}
}

// A logQueue takes records into one batch while it prints another.
type logQueue struct {
	w io.Writer

	mu      sync.Mutex
	room    int
	filling *logBatch
	latest  *logBatch // filling, or else the one being printed; nil if no goroutine runs
	stats   LogStats
}

type logBatch struct {
	text []byte
	ends []int
	done chan struct{}
}

func (q *logQueue) Write(record []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stats.Written++
	if len(record) > q.room || len(record) == 0 {
		q.stats.Dropped++
		return len(record), nil
	}
	if q.latest == nil {
		go q.print()
	}
	if q.filling == nil {
		q.filling = &logBatch{done: make(chan struct{})}
		q.latest = q.filling
	}
	b := q.filling
	b.text = append(b.text, record...)
	b.ends = append(b.ends, len(b.text))
	q.room -= len(record)
	q.stats.Queued++
	return len(record), nil
}

func (q *logQueue) print() {
	q.mu.Lock()
	for q.filling != nil {
		b, start := q.filling, 0
		q.filling = nil
		for _, end := range b.ends {
			q.mu.Unlock()
			_, err := q.w.Write(b.text[start:end:end])
			q.mu.Lock()
			if err == nil {
				q.stats.Printed++
			} else {
				q.stats.Dropped++
			}
			q.stats.Queued--
			q.room += end - start
			start = end
		}
		close(b.done)
	}
	q.latest = nil
	q.mu.Unlock()
}
