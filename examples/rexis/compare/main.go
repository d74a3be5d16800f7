// Compare measures rexis against redis-server with redis-benchmark, all on loopback.
// It builds and starts both servers, and prints a Markdown table.
//
//	go run ./examples/rexis/compare [-pin] [-rounds N] [-n REQUESTS] [-keys N] [-size BYTES] [-shards N]
package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

var (
	rounds   = flag.Int("rounds", 11, "measurements of each server")
	requests = flag.Int("n", 30_000, "requests in one; 8 times as many when pipelined")
	keys     = flag.Int("keys", 100_000, "keys to choose from at random")
	shards   = flag.Int("shards", 0, "for rexis; 0 is its default")
	pin      = flag.Bool("pin", false, "give the servers core 0 and the client core 1, with taskset")
	size     = flag.Int("size", 64, "bytes in a value")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); min(*rounds, *requests, *keys, *size) < 1 {
		log.Fatal("compare: -rounds, -n, -keys and -size must be positive")
	}
	if err := compare(); err != nil {
		log.Fatal("compare: ", err)
	}
}

func compare() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "rexis")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	rexis := filepath.Join(dir, "rexis.exe")
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", rexis, "github.com/goxtc/goxtc/examples/rexis").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	var ports [2]string
	for i, command := range []func(port string) *exec.Cmd{
		func(port string) *exec.Cmd {
			return onCore(ctx, "0", rexis, "-addr", "127.0.0.1:"+port, "-shards", strconv.Itoa(*shards))
		},
		func(port string) *exec.Cmd {
			return onCore(ctx, "0", "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", dir)
		},
	} {
		var kill func()
		if ports[i], kill, err = start(command); err != nil {
			return err
		}
		defer kill()
	}

	fmt.Println("| command | pipeline | rexis, per second | redis-server | ratio (least to most) |\n|---|---|---|---|---|")
	for _, pipeline := range []int{1, 16} {
		for _, test := range []string{"SET", "GET"} {
			var rates [2][]float64
			var ratios []float64
			for round := range *rounds {
				for turn := range 2 {
					i := (round + turn) % 2
					rate, err := measure(ctx, ports[i], test, pipeline)
					if err != nil {
						return err
					}
					rates[i] = append(rates[i], rate)
				}
				ratios = append(ratios, rates[0][round]/rates[1][round])
			}
			fmt.Printf("| %s | %d | %.0fk | %.0fk | %.2f× (%.2f to %.2f) |\n", test, pipeline,
				median(rates[0])/1000, median(rates[1])/1000, median(ratios), slices.Min(ratios), slices.Max(ratios))
		}
	}
	return nil
}

func onCore(ctx context.Context, core string, command ...string) *exec.Cmd {
	if *pin {
		command = append([]string{"taskset", "-c", core}, command...)
	}
	return exec.CommandContext(ctx, command[0], command[1:]...)
}

// start runs a server on a free port, and waits until it listens.
func start(command func(port string) *exec.Cmd) (port string, kill func(), err error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	addr := ln.Addr().(*net.TCPAddr)
	ln.Close()
	port = strconv.Itoa(addr.Port)
	cmd := command(port)
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it reports the kill
	}
	for range 1000 {
		var c net.Conn
		if c, err = net.Dial("tcp", addr.String()); err == nil {
			return port, kill, c.Close()
		}
		time.Sleep(10 * time.Millisecond)
	}
	kill()
	return "", nil, fmt.Errorf("%s: %w", cmd.Path, err)
}

// measure returns requests per second, from 50 clients.
func measure(ctx context.Context, port, test string, pipeline int) (float64, error) {
	out, err := onCore(ctx, "1", "redis-benchmark", "-h", "127.0.0.1", "-p", port, "--csv", "-c", "50", "-r", strconv.Itoa(*keys),
		"-t", test, "-P", strconv.Itoa(pipeline), "-n", strconv.Itoa(*requests*min(pipeline, 8)), "-d", strconv.Itoa(*size)).Output()
	if err != nil {
		return 0, fmt.Errorf("redis-benchmark: %w", err)
	}
	rows, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
	if err != nil || len(rows) != 2 || len(rows[1]) < 2 {
		return 0, fmt.Errorf("redis-benchmark printed %q", out)
	}
	return strconv.ParseFloat(rows[1][1], 64)
}

func median(x []float64) float64 { return slices.Sorted(slices.Values(x))[len(x)/2] }
