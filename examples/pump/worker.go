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
	return svr.Def[*gzip.Writer]{
		Init: func(*proc.Proc) (*gzip.Writer, error) { return gzip.NewWriterLevel(nil, level) },
		Routes: []svr.Route[*gzip.Writer]{
			svr.Handle(compress, member),
			svr.Handle(osPID, func(*gzip.Writer, context.Context, struct{}) (int, error) { return os.Getpid(), nil }),
		},
	}
})

// member compresses a chunk by itself. A gzip file may be any number of such members.
func member(z *gzip.Writer, _ context.Context, chunk xtc.Buf) (xtc.Buf, error) {
	defer chunk.Release()
	var out bytes.Buffer
	z.Reset(&out)
	_, err := z.Write(chunk.Bytes())
	if err = errors.Join(err, z.Close()); err != nil {
		return xtc.Buf{}, err
	}
	return xtc.Adopt(out.Bytes()), nil
}
