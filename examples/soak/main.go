// Soak runs rexis, kaka and tnt on loopback under load and faults, and checks that
// they leak nothing and lose nothing. It prints a table, and exits with 1 if a check
// fails. See README.md.
//
//	soak [-for DURATION] [-seed N]
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	p := plan{rounds: 12}
	flag.DurationVar(&p.length, "for", 10*time.Minute, "how long to run, from 1s")
	flag.Uint64Var(&p.seed, "seed", rand.Uint64(), "seed of the clients' and killers' choices")
	flag.Parse()
	if flag.NArg() > 0 || p.length < time.Second {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Printf("soaking for %v with seed %d\n", p.length, p.seed)
	if err := p.run(ctx, os.Stdout); err != nil {
		log.Fatal("FAIL\n", err)
	}
	fmt.Println("PASS")
}
