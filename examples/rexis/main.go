// Rexis is a server of the Redis protocol, in memory and with hard limits. It has
// no authentication, and listens on loopback unless told otherwise. It serves until
// it is interrupted, and then answers the requests that it has read.
//
//	rexis [-addr HOST:PORT] [limits]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/goxtc/goxtc/examples/internal/rexis/server"
	"github.com/goxtc/goxtc/sup"
)

func main() {
	cfg := server.Config{}.WithDefaults()
	addr := flag.String("addr", "127.0.0.1:6380", "listen on `host:port`; port 0 picks a free one")
	flag.IntVar(&cfg.Shards, "shards", cfg.Shards, "servers that share the keys")
	flag.Int64Var(&cfg.MaxMemory, "maxmemory", cfg.MaxMemory, "`bytes` of data, past which writes are refused")
	flag.IntVar(&cfg.MaxClients, "maxclients", cfg.MaxClients, "clients at once, past which they are refused")
	flag.IntVar(&cfg.MaxRequest, "maxrequest", cfg.MaxRequest, "`bytes` in one request")
	flag.IntVar(&cfg.MaxOutput, "maxoutput", cfg.MaxOutput, "unsent `bytes` at which a client is no longer served")
	flag.DurationVar(&cfg.Stall, "stall", cfg.Stall, "drop a client that takes no output for this long")
	flag.DurationVar(&cfg.Idle, "idle", cfg.Idle, "drop a client that is silent for this long (default never)")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := serve(cfg, *addr); err != nil {
		log.SetFlags(0)
		log.Fatal("rexis: ", err)
	}
}

func serve(cfg server.Config, addr string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ln, err := cfg.Listen(ctx, addr)
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Println("listening on", ln.Addr())
	return sup.Run(ctx, cfg.Tree(ln))
}
