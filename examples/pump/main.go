// Pump compresses a file with a supervised pool of child OS processes. It kills one of
// them part-way, and then shows that the result is right all the same.
//
//	pump [-workers n] [-chunk bytes] [-kill=false] [input [output.gz]]
//
// With no input it compresses its own executable, and with no output it keeps none.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xproc"
)

func main() {
	xproc.Main(compressor)

	var j job
	flag.IntVar(&j.workers, "workers", max(2, runtime.GOMAXPROCS(0)), "child processes")
	flag.IntVar(&j.chunk, "chunk", 256<<10, "bytes in a chunk")
	flag.BoolVar(&j.kill, "kill", true, "kill a child part-way")
	flag.Parse()
	if flag.NArg() > 2 {
		log.Fatal("usage: pump [flags] [input [output.gz]]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := j.run(ctx, flag.Arg(0), flag.Arg(1), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// run leaves an output only if it has verified, and replaces no file.
func (j job) run(ctx context.Context, input, output string, progress io.Writer) (err error) {
	if j.workers < 1 || j.workers > 256 || j.chunk < 1 || j.chunk > 64<<20 {
		return errors.New("-workers must be from 1 to 256, and -chunk from 1 to 64 MiB")
	}
	if input == "" {
		if input, err = os.Executable(); err != nil {
			return err
		}
	}
	in, err := os.Open(input)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", input)
	}
	var out *os.File
	if output == "" {
		out, err = os.CreateTemp("", "pump*.gz")
	} else {
		out, err = os.OpenFile(output, os.O_RDWR|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	}
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, out.Close()); err != nil || output == "" {
			_ = os.Remove(out.Name())
		}
	}()

	j.in, j.progress = io.NewSectionReader(in, 0, info.Size()), progress
	err = proc.Run(ctx, func(p *proc.Proc) error { return j.compress(p, out) })
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	return verify(j.in, out, progress)
}
