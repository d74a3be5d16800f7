package node_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An exchange connects the nodes that dial through it.
type exchange struct {
	mu     sync.Mutex
	nodes  map[node.ID]site
	dials  []time.Time
	delays map[node.ID]time.Duration // by whom it is for
}

func (x *exchange) add(l *xtc.Loop, id node.ID) site {
	s := siteOn(l, node.Config{ID: id, Dial: x.dial})
	x.set(s.ID(), s)
	return s
}

func (x *exchange) set(id node.ID, s site) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.nodes == nil {
		x.nodes = map[node.ID]site{}
	}
	x.nodes[id] = s
}

func (x *exchange) dial(ctx context.Context, id node.ID) (node.Conn, error) {
	x.mu.Lock()
	s := x.nodes[id]
	x.dials = append(x.dials, time.Now())
	x.mu.Unlock()
	if s.Node == nil {
		return nil, errBoom
	}
	select {
	case <-time.After(x.delays[id]):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	a, b := pipe()
	go s.Accept(context.Background(), b) //nolint:errcheck // the dialler hears of it
	return a, nil
}

func TestDialBacksOff(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var x exchange
		a, b := x.add(p.Loop(), 0), x.add(lt.New(t), 0)
		s := a.sees(b, b.start(t, server(nil)))
		x.set(b.ID(), site{})
		req := filled(500)
		for range 10 {
			err := errOf(echo.Call(p, s, req))
			lt.Is(t, err, xtc.ErrNodeDown, errBoom)
			started(t, err, false)
		}
		for i := range 9 {
			longest := min(20*time.Millisecond<<i, time.Second)
			if d := x.dials[i+1].Sub(x.dials[i]); d < longest/2 || d > longest {
				t.Errorf("pause %d is %v", i, d)
			}
		}
		x.set(b.ID(), b)
		intact(t, must(echo.Call(p, s, req)), 500)

		lt.OK(t, p.Sleep(time.Minute)) // a link that has lasted is dialled again at once
		a.Disconnect(b.ID(), errBoom)
		synctest.Wait()
		start := time.Now()
		works(t, p, s)
		lt.Equal(t, time.Since(start), 0)
	})
}

func TestADialThatHangsOrMisbehavesEnds(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		for want, dial := range map[error]func(context.Context, node.ID) (node.Conn, error){
			xtc.ErrTimeout: func(ctx context.Context, _ node.ID) (node.Conn, error) { return nil, errOf(hang(ctx)) },
			xtc.ErrInvalid: func(context.Context, node.ID) (node.Conn, error) { return nil, nil },
		} {
			s := siteOn(p.Loop(), node.Config{Dial: dial}).Import(node.Ref{Node: 7, Serial: 1})
			p.Monitor(s)
			if b := filled(500); p.SendOwned(s, b) != nil {
				b.Release()
			}
			lt.Is(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrNodeDown, want)
		}
	})
}

func TestSimultaneousDialsLoseNothing(t *testing.T) {
	for _, ids := range [][2]node.ID{{11, 12}, {12, 11}} {
		for _, lag := range []time.Duration{-1, 0, 0, 0, 0, 0, 1} {
			bubble(t, func(t *testing.T, p *proc.Proc) {
				x := exchange{delays: map[node.ID]time.Duration{ids[0]: time.Second, ids[1]: time.Second + lag}}
				a, b := x.add(p.Loop(), ids[0]), x.add(lt.New(t), ids[1])
				s, me := a.sees(b, b.start(t, server(nil))), b.sees(a, p.Self())
				p.Monitor(s)
				for i := range 10 {
					lt.OK(t, p.SendValue(s, i))
					lt.OK(t, me.SendValue(float64(i)))
				}
				for i := range 10 {
					lt.Equal(t, lt.Recv[int](t, p), i)
					lt.Equal(t, lt.Recv[float64](t, p), float64(i))
				}
				lt.OK(t, p.Sleep(15*time.Second))
				silent(t, p)
				lt.Equal(t, len(x.dials), 2)
				lt.Equal(t, node.StatsOf(a.loop).Opened+node.StatsOf(b.loop).Opened, 2)
			})
		}
	}
}

func TestEachMonitorFiresOnceForEachBreak(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var x exchange
		a, b := x.add(p.Loop(), 0), x.add(lt.New(t), 0)
		s, other := a.sees(b, b.start(t, server(nil))), a.sees(b, b.start(t, proc.Func(func(p *proc.Proc) error {
			p.TrapExits(true)
			return idle(p)
		})))
		p.TrapExits(true)
		synctest.Wait()
		for round := range 20 {
			open := map[proc.MonitorRef]bool{p.Monitor(s): true, p.Monitor(s): true, p.Monitor(other): true}
			lt.OK(t, p.Link(other))
			works(t, p, s)
			if round%2 == 0 {
				a.Disconnect(b.ID(), errBoom)
			} else {
				b.Disconnect(a.ID(), errBoom)
			}
			for range 3 {
				down := lt.Recv[proc.Down](t, p)
				lt.Is(t, down.Reason, xtc.ErrNodeDown)
				lt.Equal(t, open[down.Ref], true)
				delete(open, down.Ref)
			}
			lt.Is(t, lt.Recv[proc.Exit](t, p).Reason, xtc.ErrNodeDown)
			silent(t, p)
		}
	})
}

func TestAnOldPIDNeverReachesARestartedNode(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var x exchange
		a, old := x.add(p.Loop(), 0), x.add(lt.New(t, xtc.WithWorkers(1)), 0)
		stale := a.sees(old, old.start(t, server(nil)))
		works(t, p, stale)
		lt.OK(t, old.loop.Shutdown(p))
		synctest.Wait()

		again := x.add(lt.New(t, xtc.WithWorkers(1)), 0)
		x.set(old.ID(), again) // at the same address
		fresh := a.sees(again, again.start(t, server(nil)))
		lt.Equal(t, a.Export(fresh).Serial, a.Export(stale).Serial)
		err := errOf(double.Call(p, stale, 1))
		lt.Is(t, err, xtc.ErrNodeDown, node.ErrRefused)
		started(t, err, false)
		synctest.Wait()
		works(t, p, fresh)

		stale.Kill() // and its dial must not cost the new node its link
		p.Monitor(fresh)
		lt.OK(t, p.Sleep(5*time.Second))
		silent(t, p)
		works(t, p, fresh)
	})
}
