//go:build linux && !race

package faults

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/rpc"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/internal/rig"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	nodeVariable = "XTC_FAULTS_NODE"
	singleton    = "singleton"
)

var (
	counters = []string{singleton, "e1", "e2", "e3"}

	increment = svr.NewMethod[int64, int]("increment")
	received  = svr.NewMethod[int64, int]("received")
)

func TestMain(m *testing.M) {
	rig.ServeEtcd()
	if text := os.Getenv(serviceVariable); text != "" {
		if err := runService(text); err != nil {
			log.Fatal(err)
		}
		return
	}
	if text := os.Getenv(nodeVariable); text != "" {
		var w worker
		if err := errors.Join(json.Unmarshal([]byte(text), &w), proc.Run(context.Background(), w.run)); err != nil {
			log.Fatal(err)
		}
		return
	}
	os.Exit(m.Run())
}

type kind string

const (
	joined   kind = "joined"    // Peer is a member
	left     kind = "left"      // Peer no longer is
	started  kind = "started"   // a holder of Key with Token
	stopped  kind = "stopped"   // that holder
	calling  kind = "calling"   // increment ID of Key
	returned kind = "returned"  // that increment, with Value or else zero
	opened   kind = "opened"    // stream ID to Peer, whose sink it monitors
	down     kind = "down"      // that monitor fired; Value is 1 for ErrNodeDown
	gap      kind = "gap"       // in what the sink got of stream ID
	complete kind = "complete"  // the sink has all of stream ID
	lostMail kind = "lost mail" // it has not
	stalled  kind = "stalled"   // the node did not run from Began
	finished kind = "finished"
)

// An event is a line of a node's output.
type event struct {
	Kind      kind
	Node      int
	Began, At int64
	Key       string
	Token     cluster.Token
	ID        int64
	Value     int
	Peer      node.ID
	PeerName  string
}

// now reads a clock that all processes share.
func now() int64 {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // cannot fail for this clock
	return ts.Nano()
}

// A worker is a node. It holds counters, increments all of them, and streams to every
// peer. When its input ends it winds that up, and then waits to be killed.
type worker struct {
	Index     int
	Host, Dir string
	Endpoints []string
	Lease     time.Duration

	c     *cluster.Cluster
	store *rpc.Client
	busy  context.Context
	jobs  sync.WaitGroup
}

func (w *worker) report(e event) {
	e.Node, e.At = w.Index, now()
	_ = json.NewEncoder(os.Stdout).Encode(e) // one write; the test may have ended
}

func (w *worker) run(p *proc.Proc) error {
	go w.reportStalls()
	tls, err := rig.TLS(w.Dir)
	if err != nil {
		return err
	}
	w.store = rpc.NewClient(os.NewFile(3, "store"))
	if _, err := w.sink().Start(p, proc.WithName("sink"), proc.WithLink()); err != nil {
		return err
	}
	cfg := cluster.Config{
		Cluster: "faults", Name: w.Host, Endpoints: w.Endpoints, EtcdTLS: tls, Listen: w.Host + ":7400", TLS: tls, Lease: w.Lease,
	}
	for w.c == nil {
		if w.c, err = cluster.Join(p, p.Loop(), cfg); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	_, err = sup.Tree{MaxRestarts: 100, Children: []sup.Child{
		{Spec: w.c.Singleton(singleton, func(t cluster.Token) proc.Spec { return w.counter(singleton, t) })},
		{Spec: w.c.Entities("counter", w.counter)},
	}}.Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	var windUp func()
	w.busy, windUp = context.WithCancel(context.Background())
	for _, key := range counters {
		w.jobs.Go(func() { w.increment(key) })
	}
	w.jobs.Go(func() { w.follow(p.Loop()) })
	_, _ = io.Copy(io.Discard, os.Stdin)
	windUp()
	w.jobs.Wait()
	w.report(event{Kind: finished})
	<-p.Done()
	return nil
}

func (w *worker) reportStalls() {
	for before := now(); ; {
		time.Sleep(w.Lease / 32)
		after := now()
		if time.Duration(after-before) > w.Lease/16 {
			w.report(event{Kind: stalled, Began: before})
		}
		before = after
	}
}

func (w *worker) counter(key string, token cluster.Token) proc.Spec {
	access := func(p *proc.Proc, a Access) (int, error) {
		a.Key, a.Token = key, token
		value := new(int)
		select {
		case call := <-w.store.Go("Store.Do", a, value, nil).Done:
			return *value, call.Error
		case <-p.Done():
			return 0, context.Cause(p)
		}
	}
	return svr.Def[*int]{
		Init: func(p *proc.Proc) (*int, error) {
			w.report(event{Kind: started, Key: key, Token: token})
			p.AtExit(func(error) { w.report(event{Kind: stopped, Key: key, Token: token}) })
			n, err := access(p, Access{})
			return &n, err
		},
		Routes: []svr.Route[*int]{svr.Handle(increment, func(n *int, ctx context.Context, op int64) (_ int, err error) {
			if *n, err = access(proc.From(ctx), Access{Op: op, Value: *n + 1}); err != nil {
				return 0, svr.Stop(err)
			}
			return *n, nil
		})},
	}
}

func (w *worker) increment(key string) {
	to := w.c.Entity("counter", key)
	if key == singleton {
		to = w.c.Named(key)
	}
	for ; w.busy.Err() == nil; time.Sleep(rand.N(500 * time.Millisecond)) {
		e := event{Kind: calling, Key: key, ID: rand.Int64() | 1, Began: now()}
		w.report(e)
		ctx, cancel := context.WithTimeout(w.busy, 2*time.Second)
		e.Kind = returned
		e.Value, _ = increment.Call(ctx, to, e.ID)
		cancel()
		w.report(e)
	}
}

// sink counts each stream's messages.
func (w *worker) sink() proc.Spec {
	type counts = map[int64]int
	return svr.Def[counts]{
		Init: func(*proc.Proc) (counts, error) { return counts{}, nil },
		Routes: []svr.Route[counts]{
			svr.Handle(received, func(c counts, _ context.Context, id int64) (int, error) { return c[id], nil }),
		},
		Info: func(c counts, _ *proc.Proc, m proc.Msg) error {
			defer m.Release()
			id, seq := int64(binary.BigEndian.Uint64(m.Bytes())), m.Value.(int)
			if seq != c[id] {
				w.report(event{Kind: gap, ID: id, Value: seq - c[id]})
			}
			c[id] = seq + 1
			return nil
		},
	}
}

func (w *worker) follow(l *xtc.Loop) {
	for e := range w.c.Events(w.busy) {
		if e.Left {
			w.report(event{Kind: left, Peer: e.Member.ID, PeerName: e.Member.Name})
			continue
		}
		w.report(event{Kind: joined, Peer: e.Member.ID, PeerName: e.Member.Name})
		if e.Member.Name != w.Host {
			w.jobs.Add(1)
			if _, err := proc.Spawn(w.busy, func(p *proc.Proc) error { return w.streams(p, e.Member) }, proc.WithLoop(l)); err != nil {
				w.jobs.Done()
			}
		}
	}
}

// streams sends numbered messages to a peer's sink. Each Down begins a new stream.
func (w *worker) streams(p *proc.Proc, peer cluster.Member) error {
	ids := map[proc.MonitorRef]int64{}
	fired := func(d time.Duration) bool {
		got, err := proc.RecvAs[proc.Down](p, d)
		if err == nil {
			e := event{Kind: down, ID: ids[got.Ref]}
			if errors.Is(got.Reason, xtc.ErrNodeDown) {
				e.Value = 1
			}
			w.report(e)
		}
		return err == nil
	}
next:
	for w.busy.Err() == nil {
		fired(250 * time.Millisecond)
		sink, err := w.c.NamedOn(peer.ID, "sink").Resolve(w.busy)
		if err != nil {
			continue
		}
		id, sent := rand.Int64(), 0
		ids[p.Monitor(sink)] = id
		w.report(event{Kind: opened, ID: id, Peer: peer.ID, PeerName: peer.Name})
		for w.busy.Err() == nil {
			for range 5 {
				m := proc.Msg{Buf: xtc.Adopt(binary.BigEndian.AppendUint64(nil, uint64(id))), Value: sent}
				if proc.SendWait(p, sink, m) == nil {
					sent++
				}
			}
			if fired(100 * time.Millisecond) {
				continue next
			}
		}
		if got, err := received.Call(p, sink, id); err == nil && got == sent {
			w.report(event{Kind: complete, ID: id, Value: sent})
		} else if !fired(w.Lease) {
			w.report(event{Kind: lostMail, ID: id})
		}
	}
	w.jobs.Done()
	for p.Err() == nil { // any further Down is one too many
		fired(time.Hour)
	}
	return nil
}
