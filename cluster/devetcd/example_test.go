//go:build !race

// The tests of package cluster run this package under -race, which spares linking etcd again.

package devetcd_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/proc"
)

func Example() {
	etcd, err := devetcd.Start(context.Background(), devetcd.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer etcd.Close()
	err = proc.Run(context.Background(), func(p *proc.Proc) error {
		c, err := cluster.Join(p, p.Loop(), cluster.Config{Cluster: "shop", Endpoints: etcd.Endpoints()})
		if err == nil {
			fmt.Println(len(c.Members()), "member")
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 1 member
}
