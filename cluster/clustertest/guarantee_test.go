package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const lease = 2 * time.Second

// A note is one request of the workload. Each sender numbers those for each key.
type note struct {
	Sender int
	Key    string
	N      int
	Exit   bool // its holder is to exit afterwards
}

var (
	post   = svr.NewMethod[note, struct{}]("post")
	repost = svr.NewMethod[note, struct{}]("repost").Idempotent()
)

type stream struct {
	sender int
	key    string
}

// A history checks what holders do as they do it.
type history struct {
	mu       sync.Mutex
	faulty   bool // nodes die and links break, so mail may be lost
	problems []error
	holders  map[string][]*cluster.Cluster
	excused  map[*cluster.Cluster]bool // killed or frozen, so that its holders cannot stop
	tokens   map[string]cluster.Token
	accepted map[stream]int
	handled  map[stream][]int
	repeated map[note]bool // handled by repost
	answered []note
}

func (h *history) do(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *history) fail(format string, args ...any) {
	h.problems = append(h.problems, fmt.Errorf(format, args...))
}

func (h *history) holder(c *cluster.Cluster, key string, token cluster.Token, idle time.Duration) proc.Spec {
	type state struct{ r *rand.Rand }
	return svr.Def[state]{
		Idle: idle,
		Init: func(p *proc.Proc) (state, error) {
			h.do(func() {
				if h.excused[c] && token < h.tokens[key] { // it was frozen as it began, and a store would refuse it
					return
				}
				if slices.ContainsFunc(h.holders[key], func(on *cluster.Cluster) bool { return !h.excused[on] }) {
					h.fail("%s has two holders", key)
				}
				if token <= h.tokens[key] {
					h.fail("%s got the token %d after %d", key, token, h.tokens[key])
				}
				h.tokens[key], h.holders[key] = token, append(h.holders[key], c)
			})
			r := sim.Rand(p)
			_ = p.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
			return state{r}, nil
		},
		Routes: []svr.Route[state]{
			svr.Handle(post, func(s state, ctx context.Context, n note) (none struct{}, err error) {
				h.do(func() { h.handled[stream{n.Sender, key}] = append(h.handled[stream{n.Sender, key}], n.N) })
				if s.r.IntN(4) == 0 {
					_ = proc.From(ctx).Sleep(time.Duration(s.r.IntN(10)) * time.Millisecond)
				}
				if n.Exit {
					err = svr.Stop(nil)
				}
				return none, err
			}),
			svr.Handle(repost, func(_ state, _ context.Context, n note) (struct{}, error) {
				h.do(func() { h.repeated[n] = true })
				return struct{}{}, nil
			}),
		},
		Terminate: func(s state, p *proc.Proc, _ error) {
			_, _ = p.RecvMatch(timeout(context.WithoutCancel(p), time.Duration(s.r.IntN(5))*time.Millisecond), nil)
			h.do(func() {
				if i := slices.Index(h.holders[key], c); i >= 0 {
					h.holders[key] = slices.Delete(h.holders[key], i, i+1)
				}
			})
		},
	}
}

func timeout(ctx context.Context, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(ctx, d)
	context.AfterFunc(ctx, cancel)
	return ctx
}

// send is a sender's body. It ends when it is stopped, once its requests have been answered.
func (h *history) send(p *proc.Proc, c *cluster.Cluster, id int) error {
	r, ctx, counts := sim.Rand(p), context.WithoutCancel(p), map[string]int{}
	var futures []svr.Future[struct{}]
	check := func(err error) {
		if err != nil && !h.faulty {
			h.do(func() { h.fail("sender %d: %w", id, err) })
		}
	}
	for p.Sleep(time.Duration(r.IntN(150))*time.Millisecond) == nil {
		key := fmt.Sprint(r.IntN(5))
		to := c.Entity("room", key)
		if r.IntN(5) == 0 {
			key, to = "leader", c.Named("leader")
		}
		for range 1 + r.IntN(4) {
			n := note{id, key, counts[key], r.IntN(12) == 0}
			kind := r.IntN(8)
			if kind == 0 {
				_, err := repost.Call(ctx, to, n)
				if check(err); err == nil {
					h.do(func() { h.answered = append(h.answered, n) })
				}
				continue
			}
			counts[key]++
			h.do(func() { h.accepted[stream{id, key}]++ })
			switch kind {
			case 1:
				_, err := post.Call(ctx, to, n)
				check(err)
				h.do(func() {
					failed, _ := errors.AsType[*svr.CallError](err)
					if ran := slices.Contains(h.handled[stream{id, key}], n.N); err == nil && !ran || err != nil && !failed.Started && ran {
						h.fail("%+v gave %v, and ran: %v", n, err, ran)
					}
				})
			case 2:
				futures = append(futures, post.Go(ctx, to, n))
			default:
				check(post.Cast(ctx, to, n))
			}
		}
	}
	for _, f := range futures {
		_, err := f.Wait(ctx)
		check(err)
	}
	return nil
}

// verify follows the end of all senders.
func (h *history) verify() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s, n := range h.accepted {
		got := h.handled[s]
		once := slices.Compact(slices.Sorted(slices.Values(got)))
		if len(once) != len(got) || !h.faulty && (len(got) != n || !slices.IsSorted(got)) {
			h.fail("%+v sent %d, and these were handled: %v", s, n, got)
		}
	}
	for _, n := range h.answered {
		if !h.repeated[n] {
			h.fail("%+v was answered and not handled", n)
		}
	}
	if len(h.handled)+len(h.repeated) == 0 {
		h.fail("nothing was handled")
	}
	return errors.Join(h.problems...)
}

// A scenario is one run's nodes.
type scenario struct {
	*history
	p       *proc.Proc
	r       *rand.Rand
	net     *clustertest.Net
	senders map[*clustertest.Node]proc.PID
	hosting []*clustertest.Node // that have not been drained
}

func (s *scenario) add() error {
	n, err := s.net.Add(s.p)
	if err != nil {
		return err
	}
	id := len(s.senders)
	s.hosting = append(s.hosting, n)
	s.senders[n], err = proc.Spawn(s.p, func(p *proc.Proc) error { return s.send(p, n.Cluster, id) }, proc.WithLoop(n.Loop()))
	return err
}

// step does one thing to the cluster, which always keeps a host.
func (s *scenario) step() error {
	kinds := 4
	if s.faulty {
		kinds = 9
	}
	kind := s.r.IntN(kinds)
	if kind == 0 || len(s.hosting) == 1 {
		return s.add()
	}
	i := s.r.IntN(len(s.hosting))
	n := s.hosting[i]
	if kind <= 4 {
		s.hosting = slices.Delete(s.hosting, i, i+1)
	}
	var err error
	var undo func()
	switch kind {
	case 1:
		err = n.Drain(s.p)
	case 2:
		err = n.Shutdown(s.p)
	case 3:
		s.senders[n].Stop(nil)
		err = errors.Join(s.senders[n].Wait(s.p), n.Leave(s.p))
	case 4:
		s.do(func() { s.excused[n.Cluster] = true })
		n.Kill()
	case 5:
		s.do(func() { s.excused[n.Cluster] = true })
		undo = n.Freeze()
	case 6:
		undo = s.net.Partition(n)
	case 7:
		undo = n.CutEtcd()
	default:
		undo = s.net.Cut(n, s.hosting[(i+1)%len(s.hosting)])
	}
	if undo != nil {
		defer undo()
		return s.p.Sleep(time.Duration(s.r.Int64N(int64(2 * lease))))
	}
	if s.faulty { // its casts may have nowhere to go
		return nil
	}
	return err
}

func runScenario(p *proc.Proc) error {
	r := sim.Rand(p)
	h := &history{
		faulty: r.IntN(2) == 0, holders: map[string][]*cluster.Cluster{}, excused: map[*cluster.Cluster]bool{},
		tokens: map[string]cluster.Token{}, accepted: map[stream]int{}, handled: map[stream][]int{}, repeated: map[note]bool{},
	}
	opts := [][]cluster.EntityOption{nil, {cluster.WithRebalance(20)}, {cluster.WithMaxEntities(5)}}[r.IntN(3)]
	idle := []time.Duration{0, 40 * time.Millisecond}[r.IntN(2)]
	s := &scenario{history: h, p: p, r: r, senders: map[*clustertest.Node]proc.PID{}}
	s.net = clustertest.New(p, clustertest.Config{Lease: lease, DirectLocal: r.IntN(2) == 0, Tree: func(c *cluster.Cluster) sup.Tree {
		return sup.Tree{MaxRestarts: 1000, Children: []sup.Child{
			{Spec: c.Singleton("leader", func(t cluster.Token) proc.Spec { return h.holder(c, "leader", t, 0) })},
			{Spec: c.Entities("room", func(key string, t cluster.Token) proc.Spec { return h.holder(c, key, t, idle) }, opts...)},
		}}
	}})
	err := errors.Join(s.add(), s.add())
	for i := 0; i < 5 && err == nil; i++ {
		err = errors.Join(p.Sleep(time.Duration(r.IntN(300))*time.Millisecond), s.step())
	}
	if err != nil {
		return err
	}
	nodes := s.net.Nodes()
	for _, n := range nodes {
		s.senders[n].Stop(nil)
	}
	for _, n := range nodes {
		if err := s.senders[n].Wait(p); err != nil {
			return err
		}
	}
	// Whatever has happened, each key answers again. These calls also follow each node's casts.
	for _, n := range nodes {
		for _, to := range []proc.Addr{n.Named("leader"), n.Entity("room", "0"), n.Entity("room", "1"), n.Entity("room", "2"), n.Entity("room", "3"), n.Entity("room", "4")} {
			_, err := repost.Call(p, to, note{})
			for tries := 0; h.faulty && tries < 3 && err != nil && p.Sleep(lease) == nil; tries++ {
				_, err = repost.Call(p, to, note{})
			}
			if err != nil && (!errors.Is(err, xtc.ErrClosed) || !errors.Is(n.Ready(), xtc.ErrClosed)) {
				return fmt.Errorf("at the end, from %v: %w", n, err)
			}
		}
	}
	for n := range s.senders {
		if dropped := n.Loop().Stats().Dropped; dropped > 0 && !h.faulty {
			return fmt.Errorf("%v has reported %d messages as dropped", n, dropped)
		}
	}
	return h.verify()
}

// Under joins, drains and orderly exits, every request is handled once and in order. Under kills,
// freezes and partitions too, none is handled twice. A key never has two holders, and its tokens grow.
func TestGuaranteeUnderRandomChanges(t *testing.T) {
	t.Parallel()
	seeds := 40
	if testenv.Long() {
		seeds = 1000
	} else if testenv.Race {
		seeds = 10
	}
	sim.Test(t, runScenario, sim.WithSeeds(seeds))
}
