package cluster_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

type counter struct{ n int }

func (c *counter) add(_ context.Context, d int) (int, error) {
	c.n += d
	return c.n, nil
}

var add = svr.NewMethod[int, int]("counter.add")

func newCounter(cluster.Token) proc.Spec {
	return svr.Def[*counter]{
		Init:   func(*proc.Proc) (*counter, error) { return new(counter), nil },
		Routes: []svr.Route[*counter]{svr.Handle(add, (*counter).add)},
	}
}

// onLaptop runs f on the only node of a cluster with an etcd of its own.
func onLaptop(f func(*proc.Proc, *cluster.Cluster) error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	etcd, err := devetcd.Start(ctx, devetcd.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer etcd.Close()
	err = proc.Run(ctx, func(p *proc.Proc) error {
		c, err := cluster.Join(p, p.Loop(), cluster.Config{Cluster: "shop", Name: "laptop", Endpoints: etcd.Endpoints()})
		if err != nil {
			return err
		}
		return f(p, c)
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tls, err := cluster.LoadTLS("ca.pem", "cert.pem", "key.pem")
	if err != nil {
		log.Print(err)
		return
	}
	cfg := cluster.Config{
		Cluster:   "shop",
		Endpoints: []string{"etcd-1.example:2379", "etcd-2.example:2379", "etcd-3.example:2379"},
		EtcdTLS:   tls,
		Listen:    ":7400",
		Advertise: "web-1.example",
		TLS:       tls,
	}
	err = cluster.Run(ctx, cfg, func(c *cluster.Cluster) sup.Tree {
		cart := func(_ string, token cluster.Token) proc.Spec { return newCounter(token) }
		return sup.Tree{Children: []sup.Child{
			{Spec: c.Singleton("orders", newCounter)},
			{Spec: c.Entities("cart", cart, cluster.WithRebalance(100))},
		}}
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleCluster_Ready() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		probe := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if err := c.Ready(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
		status := func() int {
			w := httptest.NewRecorder()
			probe(w, nil)
			return w.Code
		}
		fmt.Println(status())
		err := c.Drain(p)
		fmt.Println(status())
		return err
	})
	// Output:
	// 200
	// 503
}

func ExampleGroup_Watch() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		room := c.Group("room/7")
		if err := room.JoinWith(p, p.Self(), "alice"); err != nil {
			return err
		}
		for e := range room.Watch(p) {
			fmt.Println(e.Value, "left:", e.Left)
			if e.Left {
				break
			}
			room.Leave(p.Self())
		}
		return nil
	})
	// Output:
	// alice left: false
	// alice left: true
}

func ExampleCluster_Singleton() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		tree := sup.Tree{Children: []sup.Child{{Spec: c.Singleton("orders", newCounter)}}}
		if _, err := tree.Start(p); err != nil {
			return err
		}
		n, err := add.Call(p, c.Named("orders"), 5)
		fmt.Println(n)
		return err
	})
	// Output: 5
}

func ExampleCluster_Entities() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		carts := c.Entities("cart", func(_ string, token cluster.Token) proc.Spec { return newCounter(token) })
		if _, err := (sup.Tree{Children: []sup.Child{{Spec: carts}}}).Start(p); err != nil {
			return err
		}
		for _, user := range []string{"u1", "u2", "u1"} {
			n, err := add.Call(p, c.Entity("cart", user), 1)
			if err != nil {
				return err
			}
			fmt.Println(user, n)
		}
		return nil
	})
	// Output:
	// u1 1
	// u2 1
	// u1 2
}

func ExampleCluster_Group() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		prices := c.Group("prices")
		if err := prices.Join(p, p.Self()); err != nil {
			return err
		}
		if err := prices.Send(p, proc.Msg{Value: 42}); err != nil {
			return err
		}
		price, err := proc.RecvAs[int](p, time.Minute)
		fmt.Println(price)
		return err
	})
	// Output: 42
}

func ExampleCluster_Events() {
	onLaptop(func(p *proc.Proc, c *cluster.Cluster) error {
		for e := range c.Events(p) {
			fmt.Println(e.Member.Name, "left:", e.Left)
			if e.Member.ID == c.Self().ID {
				break
			}
		}
		return nil
	})
	// Output: laptop left: false
}
