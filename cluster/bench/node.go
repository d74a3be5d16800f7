package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/internal/rig"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const nodeVariable = "XTC_BENCH_NODE"

type settings struct {
	Cluster, Name string
	Lease         time.Duration
	Standby       bool
	Rebalance     int    // moves a second
	program       string // if it is not this one

	Dir, Endpoint, Profile string
}

type order struct {
	ID       int
	Item     string
	Quantity int
}

var (
	echoBytes = svr.NewMethod[xtc.Buf, xtc.Buf]("bytes")
	echoValue = svr.NewMethod[order, order]("value")
	count     = svr.NewMethod[struct{}, int]("count") // of the messages since the last
	where     = svr.NewMethod[struct{}, string]("where")
)

func server(node string) proc.Spec {
	return svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(int), nil },
		Routes: []svr.Route[*int]{
			svr.Handle(echoBytes, func(_ *int, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
			svr.Handle(echoValue, func(_ *int, _ context.Context, o order) (order, error) { return o, nil }),
			svr.Handle(where, func(*int, context.Context, struct{}) (string, error) { return node, nil }),
			svr.Handle(count, func(n *int, _ context.Context, _ struct{}) (got int, _ error) {
				got, *n = *n, 0
				return got, nil
			}),
		},
		Info: func(n *int, _ *proc.Proc, m proc.Msg) error {
			m.Release()
			*n++
			return nil
		},
	}
}

func runNode(text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	if s.Profile != "" {
		f, err := os.Create(s.Profile + "." + s.Name)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return proc.Run(context.Background(), s.serve)
}

func (s settings) serve(p *proc.Proc) error {
	tls, err := rig.TLS(s.Dir)
	if err != nil {
		return err
	}
	c, err := cluster.Join(p, p.Loop(), cluster.Config{
		Cluster: s.Cluster, Name: s.Name, Endpoints: []string{s.Endpoint}, EtcdTLS: tls, TLS: tls, Lease: s.Lease,
	})
	if err != nil {
		return err
	}
	_, err = server(s.Name).Start(p, proc.WithName("server"))
	if s.Standby {
		_, err1 := c.Singleton("server", func(cluster.Token) proc.Spec { return server(s.Name) }).Start(p)
		var opts []cluster.EntityOption
		if s.Rebalance > 0 {
			opts = append(opts, cluster.WithRebalance(s.Rebalance))
		}
		_, err2 := c.Entities("server", func(string, cluster.Token) proc.Spec { return server(s.Name) }, opts...).Start(p)
		err = errors.Join(err, err1, err2)
	}
	if err != nil {
		return err
	}
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var w workload
		var ms int
		_, _ = fmt.Sscan(lines.Text(), &w.op, &w.procs, &w.bytes, &ms) // those that are left out are zero
		answer, err := obey(p, c, w, time.Duration(ms)*time.Millisecond)
		if err != nil {
			return err
		}
		fmt.Println(answer)
	}
	return nil
}

func obey(p *proc.Proc, c *cluster.Cluster, w workload, d time.Duration) (string, error) {
	switch w.op {
	case "where": // a call in flight fails with its node, and this one is safe to repeat
		for tries := 0; ; tries++ {
			name, err := where.Call(p, c.Named("server"), struct{}{})
			if err == nil || tries == 100 {
				return name, err
			}
		}
	case "members":
		return fmt.Sprint(len(c.Members())), nil
	case "mesh":
		members := c.Members()
		return fmt.Sprint(len(members)), together(len(members), func(i int) error {
			_, err := where.Call(context.Background(), c.NamedOn(members[i].ID, "server"), struct{}{})
			return err
		})
	case "entities":
		return fmt.Sprint(w.procs), together(w.procs, func(i int) error {
			_, err := where.Call(context.Background(), c.Entity("server", fmt.Sprint(c.Self().Name, "/", i)), struct{}{})
			return err
		})
	case "start": // w.procs callers start w.bytes entities each
		return fmt.Sprint(w.procs * w.bytes), together(w.procs, func(i int) (err error) {
			prefix := fmt.Sprint(c.Self().Name, "/", i, "/")
			for n := 0; n < w.bytes && err == nil; n++ {
				_, err = where.Call(context.Background(), c.Entity("server", prefix+strconv.Itoa(n)), struct{}{})
			}
			return err
		})
	case "hosted":
		return fmt.Sprint(c.Stats().Kinds["server"].Entities), nil
	case "follow":
		return follow(c, w.procs, d)
	}
	return measure(p, c.Named("server"), w, d)
}

// measure answers with the operations done and the nanoseconds taken, as peer_bench.erl does.
func measure(p *proc.Proc, to proc.Addr, w workload, d time.Duration) (string, error) {
	var total atomic.Int64
	payload, began, done := make([]byte, w.bytes), time.Now(), make(chan error, w.procs)
	for range w.procs {
		_, err := proc.Spawn(p, func(p *proc.Proc) (err error) {
			n := 0
			for ; err == nil && (n%stride != 0 || time.Since(began) < d); n++ {
				err = operate(p, to, w.op, payload, n)
			}
			total.Add(int64(n))
			done <- err
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	for range w.procs {
		if err := <-done; err != nil {
			return "", err
		}
	}
	if w.op == "send" {
		if got, err := count.Call(p, to, struct{}{}); err != nil || int64(got) != total.Load() {
			return "", errors.Join(err, fmt.Errorf("%d of %d messages arrived", got, total.Load()))
		}
	}
	return fmt.Sprint(total.Load(), time.Since(began).Nanoseconds()), nil
}

// stride is the operations between two readings of the clock.
const stride = 20

func operate(p *proc.Proc, to proc.Addr, op string, payload []byte, n int) error {
	var same bool
	var err error
	switch op {
	case "send":
		return proc.SendWait(p, to, proc.Msg{Buf: xtc.Clone(payload)})
	case "call":
		var b xtc.Buf
		b, err = echoBytes.Call(p, to, xtc.Clone(payload))
		same = b.Len() == len(payload)
		b.Release()
	case "value":
		var o order
		o, err = echoValue.Call(p, to, order{n, "blue widget", 3})
		same = o.ID == n
	}
	if err == nil && !same {
		return fmt.Errorf("a wrong answer to %q", op)
	}
	return err
}
