package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"os"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

var (
	compress = svr.NewMethod[xtc.Buf, xtc.Buf]("pump.compress")
	osPID    = svr.NewMethod[struct{}, int]("pump.pid")
)

// compressor is what each child runs. Its argument is the level of compression.
var compressor = xproc.NewEntry("compressor", func(level int) proc.Spec {
	return svr.Def[worker]{
		Init: func(*proc.Proc) (worker, error) {
			z, err := gzip.NewWriterLevel(nil, level)
			return worker{z}, err
		},
		Routes: []svr.Route[worker]{svr.Handle(compress, worker.member), svr.Handle(osPID, worker.pid)},
	}
})

type worker struct{ z *gzip.Writer }

func (worker) pid(context.Context, struct{}) (int, error) { return os.Getpid(), nil }

// member compresses a chunk by itself. A gzip file may be any number of such members.
func (w worker) member(_ context.Context, chunk xtc.Buf) (xtc.Buf, error) {
	defer chunk.Release()
	var out bytes.Buffer
	w.z.Reset(&out)
	_, err := w.z.Write(chunk.Bytes())
	if err = errors.Join(err, w.z.Close()); err != nil {
		return xtc.Buf{}, err
	}
	return xtc.Adopt(out.Bytes()), nil
}
