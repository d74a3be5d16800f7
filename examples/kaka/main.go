// Kaka is a durable, partitioned log over frames, with its clients. See README.md.
//
//	kaka [-addr HOST:PORT] -dir DIR [-partitions N] [-segment BYTES]
//	kaka produce [-addr HOST:PORT] [-partition N] [FILE]
//	kaka fetch [-addr HOST:PORT] [-partition N] [-from INDEX]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
)

const defaultAddr = "127.0.0.1:7500"

var errUsage = errors.New(`usage:
  kaka [-addr HOST:PORT] -dir DIR [-partitions N] [-segment BYTES]
        serve DIR, by default on ` + defaultAddr + ` with 4 partitions
  kaka produce [-addr HOST:PORT] [-partition N] [FILE]
        append each line of FILE or standard input as a record
  kaka fetch [-addr HOST:PORT] [-partition N] [-from INDEX]
        print the records, one a line`)

func main() {
	switch err := run(context.Background(), os.Args[1:], os.Stdin, os.Stdout); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(errUsage)
	case errors.Is(err, errUsage):
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "kaka:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, in io.Reader, out io.Writer) error {
	var (
		command   string
		config    server.Config
		partition uint64
		from      uint64
	)
	flags := flag.NewFlagSet("kaka", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	addr := flags.String("addr", defaultAddr, "")
	if len(args) > 0 && (args[0] == "produce" || args[0] == "fetch") {
		command, args = args[0], args[1:]
		flags.Func("partition", "", func(s string) (err error) {
			partition, err = strconv.ParseUint(s, 10, 16)
			return err
		})
	} else {
		flags.StringVar(&config.Dir, "dir", "", "")
		flags.IntVar(&config.Partitions, "partitions", 0, "")
		flags.Int64Var(&config.SegmentSize, "segment", 0, "")
	}
	if command == "fetch" {
		flags.Uint64Var(&from, "from", 0, "")
	}
	switch err := flags.Parse(args); {
	case err != nil:
		return fmt.Errorf("%w\n%w", err, errUsage)
	case command == "produce" && flags.NArg() == 1:
		f, err := os.Open(flags.Arg(0))
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected arguments %q\n%w", flags.Args(), errUsage)
	case command == "" && config.Dir == "":
		return fmt.Errorf("-dir is required\n%w", errUsage)
	case command == "":
		return serve(ctx, *addr, config, out)
	}
	c, err := client.Dial(ctx, *addr)
	if err != nil {
		return err
	}
	defer c.Close()
	if command == "fetch" {
		return fetch(ctx, c, uint16(partition), from, out)
	}
	return produce(ctx, c, uint16(partition), in, out)
}

// serve runs until it is interrupted, and then answers the requests that it has.
func serve(ctx context.Context, addr string, config server.Config, out io.Writer) (err error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	if config.Listener, err = server.Listen(ctx, addr); err != nil {
		return err
	}
	defer config.Listener.Close()
	tree := server.Tree(config)
	// The last child starts once every partition has been recovered.
	tree.Children = append(tree.Children, sup.Child{Restart: sup.Temporary, Spec: proc.Func(func(*proc.Proc) error {
		_, err := fmt.Fprintln(out, "listening on", config.Listener.Addr())
		return err
	})})
	return sup.Run(ctx, tree)
}
