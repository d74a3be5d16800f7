// Package wal is a write-ahead log with group commit: the appends that arrive
// during one sync share the next.
//
// A [Log] is a process that owns a directory. [Append] answers once its records
// are durable, and [Locate] says where in the files they lie, so that a reader can
// send them on without touching them. Records are numbered from 0.
package wal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sort"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultSegmentSize = 16 << 20
	maxSegmentSize     = 256 << 20
	groupBytes         = 4 << 20   // a group that reaches this waits for no more
	spanBytes          = 512 << 10 // a span ends at the first mark beyond this
	warnEvery          = 10 * time.Second
)

var (
	// Append consumes a [Batch], writes it from where it lies, and returns the index
	// of its first record once all are durable. After an error other than
	// [xtc.ErrInvalid] and [xtc.ErrTooLarge], the records or the first of them may
	// still turn up in the log.
	Append = svr.NewMethod[xtc.Buf, uint64]("wal.append")

	// Locate returns a span that has the record with the given index. It is empty
	// for the index that comes next, and a later one gives [xtc.ErrInvalid].
	Locate = svr.NewMethod[uint64, Span]("wal.locate")

	// ErrFailed means that a write or sync has failed, as on a full disk. The log still
	// serves what it had acknowledged, and takes appends again as soon as the disk does.
	ErrFailed = errors.New("wal: the log cannot write")
)

// A Span is a region of a segment, of less than [MaxBatch] bytes, that holds only
// durable records and never changes. [Records] decodes it.
type Span struct {
	_           struct{}
	File        string
	Offset, Len int64
	First       uint64 // the index of its first record, which may precede the one asked for
	End         uint64 // the index that the log's next record will get
}

// A Log describes a log's process. It is a [proc.Spec].
type Log struct {
	_   struct{}
	Dir string // made if need be

	// SegmentSize is the size from which a file takes no further group. The default
	// is 16 MiB, and the most 256 MiB.
	SegmentSize int64
}

// Start verifies the log, cuts a torn tail and starts the process. Other damage gives
// a [*DamageError], and a directory that is in use aio.ErrLocked.
func (l Log) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	if l.Dir == "" || l.SegmentSize < 0 || l.SegmentSize > maxSegmentSize {
		return proc.PID{}, fmt.Errorf("wal: %w: a Log needs a Dir, and a SegmentSize of at most %d", xtc.ErrInvalid, maxSegmentSize)
	}
	l.SegmentSize = cmp.Or(l.SegmentSize, defaultSegmentSize)
	return svr.Def[*writer]{
		Init: func(p *proc.Proc) (*writer, error) {
			w := &writer{p: p, store: store{Log: l}}
			p.AtExit(func(error) { w.close() })
			return w, w.open(p)
		},
		Routes: []svr.Route[*writer]{
			svr.HandleDeferred(Append, (*writer).append),
			svr.Handle(Locate, (*writer).locate),
		},
		Info:      (*writer).info,
		Terminate: (*writer).terminate,
	}.Start(ctx, opts...)
}

// A writer is the state of a log's process.
type writer struct {
	store
	p     *proc.Proc
	group []waiter
	bytes int // in group

	warned  time.Time // when a failure was last logged
	failing bool      // one was logged, and no write has succeeded since
}

type waiter struct {
	batch   xtc.Buf
	records uint64
	reply   svr.Reply[uint64]
}

// closeGroup is queued behind the mail that waits when a group begins. So all that
// piled up during the last sync joins, and a lone writer waits for nobody.
type closeGroup struct{}

func (w *writer) append(_ context.Context, batch xtc.Buf, reply svr.Reply[uint64]) error {
	records, err := checkBatch(batch.Bytes())
	if err != nil {
		batch.Release()
		return err
	}
	w.group = append(w.group, waiter{batch, records, reply})
	if w.bytes += batch.Len(); w.bytes >= groupBytes {
		w.commit(w.p)
	} else if len(w.group) == 1 {
		w.p.After(0, closeGroup{}) // a tick needs no room in the mailbox
	}
	return nil
}

func (w *writer) info(p *proc.Proc, m proc.Msg) error {
	m.Release()
	w.commit(p)
	runtime.Gosched() // so that writers just answered can join the next group
	return nil
}

// terminate commits the group of a drain, in which no tick arrives, and saves the last seal.
func (w *writer) terminate(p *proc.Proc, _ error) {
	ctx := context.WithoutCancel(p)
	if w.commit(ctx); !w.unsound {
		_, _ = w.sync(ctx), w.tip.Datasync(ctx) // every record is durable without them
	}
}

// commit writes the group and answers its members.
func (w *writer) commit(ctx context.Context) {
	if len(w.group) == 0 {
		return
	}
	index, count := w.last().end.index, uint64(0)
	batches := make([][]byte, len(w.group))
	for i, m := range w.group {
		batches[i], count = m.batch.Bytes(), count+m.records
	}
	err := w.write(ctx, batches, count)
	w.logOutcome(err)
	if err != nil {
		err = fmt.Errorf("%w: %w", ErrFailed, err)
	}
	for _, m := range w.group {
		m.batch.Release()
		_ = m.reply.Send(index, err) // its caller may have left
		index += m.records
	}
	clear(w.group)
	w.group, w.bytes = w.group[:0], 0
}

// logOutcome tells of failed writes, at most once in warnEvery, and of their end.
func (w *writer) logOutcome(err error) {
	switch {
	case err == nil && w.failing:
		w.failing = false
		w.p.Log().Info("wal: writing again")
	case err != nil && w.p.Err() == nil && time.Since(w.warned) >= warnEvery:
		w.warned, w.failing = time.Now(), true
		w.p.Log().Error("wal: cannot write", "err", err)
	}
}

func (w *writer) locate(_ context.Context, index uint64) (Span, error) {
	end := w.last().end.index
	if index > end {
		return Span{}, fmt.Errorf("wal: %w: index %d is beyond the log's %d records", xtc.ErrInvalid, index, end)
	} else if index == end {
		return Span{First: end, End: end}, nil
	}
	seg := w.segments[sort.Search(len(w.segments), func(i int) bool { return w.segments[i].end.index > index })]
	marks := seg.marks[sort.Search(len(seg.marks), func(i int) bool { return seg.marks[i].index > index })-1:]
	from, to := marks[0], seg.end
	if i := sort.Search(len(marks), func(i int) bool { return marks[i].off-from.off >= spanBytes }); i < len(marks) {
		to = marks[i]
	}
	return Span{File: seg.path, Offset: from.off, Len: to.off - from.off, First: from.index, End: end}, nil
}
