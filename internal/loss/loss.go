// Package loss counts and logs mail that was accepted and will never be handled.
package loss

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	recordsPerSecond = 10
	// MaxMethods bounds the methods that one report names. The rest count as Other.
	MaxMethods = 16
)

// What stands for the method of mail that has none, or whose method is not named.
const (
	Message = "(message)"
	Other   = "(other)"
)

// A Log is a loop's count of lost mail, and the limit on its records.
type Log struct {
	total atomic.Uint64

	mu       sync.Mutex
	second   time.Time // when the current one began
	records  int       // in that second
	unlogged int       // mail whose records were over the limit
}

// Total returns how much mail has been lost.
func (l *Log) Total() uint64 { return l.total.Load() }

// Count counts mail whose sender has been given an error, and so needs no record.
func (l *Log) Count(n int) { l.total.Add(uint64(n)) }

// Write logs counts, if the limit allows. The logger is asked for only then.
func (l *Log) Write(logger func() *slog.Logger, msg string, counts Counts, args ...any) {
	l.mu.Lock()
	if now := time.Now(); now.Sub(l.second) >= time.Second {
		l.second, l.records = now, 0
	}
	l.records++
	allowed, unlogged := l.records <= recordsPerSecond, l.unlogged
	if l.unlogged += counts.Total(); allowed {
		l.unlogged = 0
	}
	l.mu.Unlock()
	if !allowed {
		return
	}
	args = append([]any{"count", counts.Total(), "methods", counts.String()}, args...)
	if unlogged > 0 {
		args = append(args, "unlogged", unlogged)
	}
	warn(logger, msg, args...)
}

// Flush logs how much mail has had no record since the last one.
func (l *Log) Flush(logger func() *slog.Logger) {
	l.mu.Lock()
	unlogged := l.unlogged
	l.unlogged = 0
	l.mu.Unlock()
	if unlogged > 0 {
		warn(logger, "mail dropped", "unlogged", unlogged)
	}
}

// warn must not let a faulty log handler cut an exit short.
func warn(logger func() *slog.Logger, msg string, args ...any) {
	defer func() { _ = recover() }()
	logger().Warn(msg, args...)
}

// A Count is an amount of lost mail of one method.
type Count struct {
	Method string
	N      int
}

// Counts are in the order in which each method was first lost.
type Counts []Count

// Add returns c with n more of method.
func (c Counts) Add(method string, n int) Counts {
	i := slices.IndexFunc(c, func(x Count) bool { return x.Method == method })
	switch {
	case i >= 0:
		c[i].N += n
		return c
	case len(c) >= MaxMethods && method != Other:
		return c.Add(Other, n)
	}
	return append(c, Count{method, n})
}

// Total returns the sum.
func (c Counts) Total() (n int) {
	for _, x := range c {
		n += x.N
	}
	return n
}

func (c Counts) String() string {
	parts := make([]string, len(c))
	for i, x := range c {
		parts[i] = fmt.Sprintf("%s:%d", x.Method, x.N)
	}
	return strings.Join(parts, " ")
}

// A Source is where mail from another node came from, and is told of its loss.
type Source interface{ Lost(Counts) }

// SourceOf returns the Source of v, or nil if v has no such method.
func SourceOf(v any) Source {
	if v, ok := v.(interface{ Source() Source }); ok {
		return v.Source()
	}
	return nil
}

// A Report gathers the mail that one process has lost. It is written when all who hold it
// have called Close.
type Report struct {
	log    *Log
	logger func() *slog.Logger

	mu      sync.Mutex
	holders int
	counts  Counts
	sources []fromSource
	cause   error
}

type fromSource struct {
	source Source
	counts Counts
}

// Open returns a Report with one holder. The logger names the process.
func (l *Log) Open(logger func() *slog.Logger) *Report {
	return &Report{log: l, logger: logger, holders: 1}
}

// Hold adds a holder.
func (r *Report) Hold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holders++
}

// Add counts one message. Its source, and the cause if that is not the exit, may be nil.
func (r *Report) Add(method string, source Source, cause error) {
	r.log.Count(1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts = r.counts.Add(method, 1); r.cause == nil {
		r.cause = cause
	}
	if source == nil {
		return
	}
	i := slices.IndexFunc(r.sources, func(s fromSource) bool { return s.source == source })
	if i < 0 {
		i, r.sources = len(r.sources), append(r.sources, fromSource{source: source})
	}
	r.sources[i].counts = r.sources[i].counts.Add(method, 1)
}

// Close removes a holder.
func (r *Report) Close() {
	r.mu.Lock()
	r.holders--
	last := r.holders == 0
	r.mu.Unlock()
	if !last || r.counts == nil {
		return
	}
	var args []any
	if r.cause != nil {
		args = []any{"reason", r.cause}
	}
	r.log.Write(r.logger, "mail dropped", r.counts, args...)
	for _, s := range r.sources {
		s.source.Lost(s.counts)
	}
}
