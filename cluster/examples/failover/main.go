// Failover starts three nodes as OS processes, kills the one that runs a singleton, and
// shows another take over. It needs nothing installed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

const lease = 2 * time.Second

type holder struct {
	Node  string
	Token cluster.Token
}

// It only reads, so a call that meets a dying node can be sent again.
var whoLeads = svr.NewMethod[struct{}, holder]("leader.who").Idempotent()

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var err error
	if len(os.Args) == 5 && os.Args[1] == "node" {
		err = serve(ctx, os.Args[2], os.Args[3], os.Args[4])
	} else {
		err = demonstrate(ctx, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func config(name, endpoint, dir string) (cluster.Config, error) {
	tls, err := cluster.LoadTLS(filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	return cluster.Config{Cluster: "failover", Name: name, Endpoints: []string{endpoint}, TLS: tls, Lease: lease}, err
}

// serve is one node. It stands by for the singleton until its input ends.
func serve(ctx context.Context, name, endpoint, dir string) error {
	cfg, err := config(name, endpoint, dir)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	leader := func(token cluster.Token) proc.Spec {
		return svr.Def[holder]{
			Init: func(*proc.Proc) (holder, error) { return holder{name, token}, nil },
			Routes: []svr.Route[holder]{
				svr.Handle(whoLeads, func(h holder, _ context.Context, _ struct{}) (holder, error) { return h, nil }),
			},
		}
	}
	sayReady := proc.Func(func(*proc.Proc) error {
		_, err := fmt.Println()
		return err
	})
	return cluster.Run(ctx, cfg, func(c *cluster.Cluster) sup.Tree {
		return sup.Tree{Children: []sup.Child{
			{Spec: c.Singleton("leader", leader)},
			{Spec: sayReady, Restart: sup.Temporary},
		}}
	})
}

func demonstrate(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "failover")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ca, err := devca.New()
	if err != nil {
		return err
	}
	if err := ca.WriteFiles(dir); err != nil {
		return err
	}
	etcd, err := devetcd.Start(ctx, devetcd.Config{})
	if err != nil {
		return err
	}
	defer etcd.Close()

	nodes := map[string]*os.Process{}
	for _, name := range []string{"node-1", "node-2", "node-3"} {
		process, stop, err := launch("node", name, etcd.Endpoints()[0], dir)
		if err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		defer stop()
		nodes[name] = process
		fmt.Fprintln(out, name, "has joined")
	}
	cfg, err := config("observer", etcd.Endpoints()[0], dir)
	if err != nil {
		return err
	}
	return proc.Run(ctx, func(p *proc.Proc) error {
		c, err := cluster.Join(p, p.Loop(), cfg)
		if err != nil {
			return err
		}
		return observe(p, c, nodes, out)
	})
}

func observe(p *proc.Proc, c *cluster.Cluster, nodes map[string]*os.Process, out io.Writer) error {
	pid, err := c.Named("leader").Resolve(p)
	if err != nil {
		return err
	}
	p.Monitor(pid)
	first, err := whoLeads.Call(p, pid, struct{}{})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s runs the singleton with token %d; killing it\n", first.Node, first.Token)
	killed := time.Now()
	if err := nodes[first.Node].Kill(); err != nil {
		return err
	}
	down, err := proc.RecvAs[proc.Down](p, time.Minute)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "the monitor fired:", down.Reason)

	next, err := whoLeads.Call(p, c.Named("leader"), struct{}{}) // which waits for the hand-over
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s took over with token %d after %.1f s; the lease is %v\n", next.Node, next.Token, time.Since(killed).Seconds(), lease)
	return nil
}

// launch runs this program with args, and waits until it is ready.
func launch(args ...string) (_ *os.Process, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	cmd := exec.Command(self, args...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	stop = func() {
		_ = stdin.Close()
		_ = cmd.Wait() // one of them was killed
	}
	if _, err := stdout.Read(make([]byte, 1)); err != nil {
		stop()
		return nil, nil, err
	}
	return cmd.Process, stop, nil
}
