// Tnt is a TCP echo server of stackless handlers, on the poller or on io_uring.
// It serves until it is interrupted, and then sends back what it has received.
//
//	tnt [-addr HOST:PORT] [-uring] [-maxclients N] [-idle DURATION]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/examples/internal/tnt/server"
	"github.com/goxtc/goxtc/sup"
)

func main() {
	log.SetFlags(0)
	var cfg server.Config
	addr := flag.String("addr", "127.0.0.1:7007", "listen on `host:port`; port 0 picks a free one")
	flag.BoolVar(&cfg.IOUring, "uring", false, "receive through io_uring")
	flag.IntVar(&cfg.MaxClients, "maxclients", 10_000, "clients at once; more wait to be accepted")
	flag.DurationVar(&cfg.Idle, "idle", 5*time.Minute, "drop a client that neither sends nor reads for this long")
	flag.Parse()
	if flag.NArg() > 0 || cfg.MaxClients < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := serve(cfg, *addr); err != nil {
		log.Fatal("tnt: ", err)
	}
}

func serve(cfg server.Config, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if cfg.IOUring {
		if err := server.ProbeRing(ctx); err != nil {
			log.Print("tnt: using the poller: ", err)
		}
	}
	ln, err := cfg.Listen(ctx, addr)
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Println("listening on", ln.Addr())
	return sup.Run(ctx, cfg.Tree(ln))
}
