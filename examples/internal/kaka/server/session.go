package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/examples/internal/kaka/wire"
	"github.com/goxtc/goxtc/examples/wal"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A session serves one connection. It takes one request at a time, so TCP slows a
// producer down to the disk's pace.
type session struct {
	conn       *xnet.Conn
	partitions int
}

func (s session) run(p *proc.Proc) error {
	ctx := context.WithoutCancel(p) // a stop lets the request in hand finish
	for {
		frame, err := s.conn.RecvFrame(p)
		if err == nil {
			err = s.serve(ctx, frame)
		}
		if err != nil {
			p.Log().Debug("kaka: connection ended", "err", err)
			return nil // whatever a client does, it is no crash of ours
		}
	}
}

// serve answers one request. An error ends the connection.
func (s session) serve(ctx context.Context, frame xtc.Buf) error {
	defer frame.Release()
	req, err := wire.ParseRequest(frame.Bytes())
	if err == nil && int(req.Partition) >= s.partitions {
		err = fmt.Errorf("%w: there is no partition %d; the last is %d", xtc.ErrInvalid, req.Partition, s.partitions-1)
	}
	if err != nil {
		return s.refuse(ctx, err)
	}
	log := proc.Named(proc.From(ctx).Loop(), partitionName(int(req.Partition)))
	if req.Op == wire.Fetch {
		return s.fetch(ctx, log, req.From)
	}
	return s.produce(ctx, log, frame.Slice(wire.HeadLen, frame.Len()))
}

// produce moves the memory that the socket filled to the partition, which writes from it.
func (s session) produce(ctx context.Context, log proc.Addr, batch xtc.Buf) error {
	defer batch.Release() // if the call did not start
	index, err := wal.Append.Call(ctx, log, batch)
	if err != nil {
		return s.refuse(ctx, err)
	}
	return s.conn.SendFrame(ctx, wire.Success(index))
}

// fetch opens the segment for itself, so a slow consumer never holds the partition up.
func (s session) fetch(ctx context.Context, log proc.Addr, from uint64) error {
	span, err := wal.Locate.Call(ctx, log, from)
	if err != nil {
		return s.refuse(ctx, err)
	}
	head := wire.Success(span.First, span.End)
	if span.Len == 0 {
		return s.conn.SendFrame(ctx, head)
	}
	f, err := aio.Open(ctx, span.File, os.O_RDONLY, 0)
	if err != nil {
		return s.refuse(ctx, err)
	}
	defer f.Close()
	err = s.conn.SendFileFrame(ctx, head, f.ReaderAt(ctx), span.Offset, span.Len)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.EIO) { // the disk's fault, not the client's
		proc.From(ctx).Log().Error("kaka: cannot read a segment", "file", span.File, "offset", span.Offset, "err", err)
	}
	return err
}

func (s session) refuse(ctx context.Context, err error) error {
	if call, ok := errors.AsType[*svr.CallError](err); ok {
		err = call.Err // a PID means nothing to a client
	}
	return s.conn.SendFrame(ctx, wire.Failure(err))
}
