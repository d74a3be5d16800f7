// Broker is a publish/subscribe broker over frames, with its clients.
//
// With no command it shows itself: it streams FILE, by default its own
// executable, to several subscribers, crashes one's process half-way, and checks
// the SHA-256 of what the others received.
//
//	broker [FILE]
//	broker serve [-addr HOST:PORT]
//	broker pub [-addr HOST:PORT] TOPIC [FILE]
//	broker sub [-addr HOST:PORT] [-follow] TOPIC
//
// pub sends FILE or its standard input. sub prints one publisher's stream, or
// with -follow all of them. The broker stores nothing, so subscribe first. It
// has no authentication, and listens on loopback unless told otherwise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
)

var errUsage = errors.New(`usage:
  broker [FILE]                                 stream FILE through a broker, and check it
  broker serve [-addr HOST:PORT]                run a broker, by default on ` + defaultAddr + `
  broker pub [-addr HOST:PORT] TOPIC [FILE]     publish FILE or standard input
  broker sub [-addr HOST:PORT] [-follow] TOPIC  print one stream, or with -follow all`)

const defaultAddr = "127.0.0.1:7400"

func main() {
	switch err := run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Println(errUsage)
	case errors.Is(err, errUsage):
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	case err != nil:
		fmt.Fprintln(os.Stderr, "broker:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, in io.Reader, out, status io.Writer) error {
	flags := flag.NewFlagSet("broker", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	var command, addr string
	var follow bool
	if len(args) > 0 && slices.Contains([]string{"serve", "pub", "sub"}, args[0]) {
		command, args = args[0], args[1:]
		flags.StringVar(&addr, "addr", defaultAddr, "")
	}
	if command == "sub" {
		flags.BoolVar(&follow, "follow", false, "")
	}
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w\n%w", err, errUsage)
	}
	switch n := flags.NArg(); {
	case command == "" && n == 0:
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return demo(ctx, self, out)
	case command == "" && n == 1:
		return demo(ctx, flags.Arg(0), out)
	case command == "serve" && n == 0:
		return serve(ctx, addr, status)
	case command == "pub" && n == 1:
		return pub(ctx, addr, flags.Arg(0), in)
	case command == "pub" && n == 2:
		f, err := os.Open(flags.Arg(1))
		if err != nil {
			return err
		}
		defer f.Close()
		return pub(ctx, addr, flags.Arg(0), f)
	case command == "sub" && n == 1:
		return sub(ctx, addr, flags.Arg(0), follow, out, status)
	}
	return errUsage
}

// serve runs until it is interrupted, and then lets its clients' processes finish.
func serve(ctx context.Context, addr string, status io.Writer) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ln, err := xnet.Listen(ctx, "tcp", addr, xnet.WithMaxFrame(maxFrame))
	if err != nil {
		return err
	}
	defer ln.Close()
	return proc.Run(ctx, func(p *proc.Proc) error {
		if _, err := broker(ln, defaultPatience).Start(p, proc.WithLink()); err != nil {
			return err
		}
		fmt.Fprintln(status, "listening on", ln.Addr())
		<-p.Done()
		return nil
	})
}

func pub(ctx context.Context, addr, topic string, in io.Reader) error {
	c, err := connect(ctx, addr, kindPublish, topic)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = publish(ctx, c, in)
	return err
}

func sub(ctx context.Context, addr, topic string, follow bool, out, status io.Writer) error {
	c, err := connect(ctx, addr, kindSubscribe, topic)
	if err != nil {
		return err
	}
	defer c.Close()
	fmt.Fprintf(status, "subscribed to %q\n", topic)
	for {
		if _, err := consume(ctx, c, out); err != nil || !follow {
			return err
		}
	}
}
