// Bench measures a cluster on this machine: calls and sends beside distributed Erlang,
// failover against the lease, entities, and 20 nodes. Every node is an OS process, and every link
// has mutual TLS. It needs erl and erlc for the first part.
//
//	go run ./bench [-only speed|failover|entities|million|moves|scale] [-rounds 5]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/cluster/internal/rig"
)

var (
	only     = flag.String("only", "", "run one `part`: speed, failover, entities, million, moves or scale")
	rounds   = flag.Int("rounds", 5, "rounds of each measurement")
	span     = flag.Duration("time", 500*time.Millisecond, "length of one round of speed")
	match    = flag.String("match", "", "run only the workloads of speed whose name has this `text`")
	size     = flag.Int("nodes", 20, "nodes in scale")
	erlFlags = flag.String("erl", "+zdbbl 32768", "`flags` for both Erlang nodes")
	other    = flag.String("other", "", "in entities, take turns with nodes that run this `program`: another build of this one")
	profile  = flag.String("cpuprofile", "", "write each node's CPU profile to `prefix`.NAME")
)

func main() {
	log.SetFlags(0)
	rig.ServeEtcd()
	if text := os.Getenv(nodeVariable); text != "" {
		if err := runNode(text); err != nil {
			log.Fatal(err)
		}
		return
	}
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

// A bench is what the parts share.
type bench struct{ dir, endpoint string }

func run(ctx context.Context) error {
	parts := map[string]func(*bench, context.Context) error{
		"speed": (*bench).speed, "failover": (*bench).failover, "entities": (*bench).entities, "million": (*bench).million,
		"moves": (*bench).moves, "scale": (*bench).scale,
	}
	if flag.NArg() > 0 || *only != "" && parts[*only] == nil || *rounds < 1 || *size < 2 || *span < time.Millisecond {
		return errors.New("-only takes a part that -h lists; -rounds is at least 1, -nodes 2 and -time 1ms")
	}
	dir, err := os.MkdirTemp("", "clusterbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ca, err := devca.New()
	if err != nil {
		return err
	}
	client, err1 := freeAddr()
	peer, err2 := freeAddr()
	if err := errors.Join(err1, err2, ca.WriteFiles(dir)); err != nil {
		return err
	}
	etcd := rig.Etcd{Dir: dir, Clients: []string{client}, Peers: []string{peer}, Election: time.Second}.Command(0)
	if err := etcd.Start(); err != nil {
		return err
	}
	defer func() {
		_ = etcd.Process.Kill()
		_ = etcd.Wait()
	}()
	fmt.Printf("%s %s/%s, %d cores; each figure is a median of %d rounds (least to most)\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds)
	for _, name := range []string{"speed", "failover", "entities", "million", "moves", "scale"} {
		if *only == "" || *only == name {
			if err := parts[name](&bench{dir, client}, ctx); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func freeAddr() (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer ln.Close()
	return ln.Addr().String(), nil
}

// spread formats the median of values, and their range.
func spread(format string, values []float64) string {
	s := slices.Sorted(slices.Values(values))
	median := (s[len(s)/2] + s[(len(s)-1)/2]) / 2
	return fmt.Sprintf(format+" ("+format+" to "+format+")", median, s[0], s[len(s)-1])
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func heading(cells ...string) {
	fmt.Println()
	row(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}
