package core_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	stressSeeds = flag.Int("seeds", 0, "how many seeds TestStress runs")
	stressFirst = flag.Uint64("seed", 1, "the first of them")
)

// The simulator never reaches stealing, the watcher, the swap or gopark, so this mixes every
// operation on real workers. A seed fixes what each client does, though not how they interleave.
func TestStress(t *testing.T) {
	seeds := 12
	if testenv.Long() {
		seeds = 100
	}
	if *stressSeeds > 0 {
		seeds = *stressSeeds
	}
	for seed := *stressFirst; seed < *stressFirst+uint64(seeds); seed++ {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { newStress(t, seed).run() }) {
			return
		}
	}
}

const (
	stressClients = 8
	stressOps     = 1500 // of each client
	stressServers = 8
)

// An action is what a handler does with a job.
type action byte

const (
	nothing action = iota
	yields
	sleeps
	leavesThreadLocked
	callsAnother
	callsWithBackground
	spawns
	panics
	goexits
	stops
	actions
)

// A job is a request or a message.
type job struct {
	client, number int
	action         action
	other          int // the server that it calls
}

var doJob = svr.NewMethod[job, int]("job")

type stress struct {
	t     *testing.T
	seed  uint64
	loop  *xtc.Loop
	addrs [stressServers]proc.Addr

	reported atomic.Int64
	handled  [stressClients][stressOps]atomic.Int32
	oneWay   [stressClients][stressOps]bool // accepted, and not a call
	latest   [stressServers][stressClients]int
	ops      atomic.Int64
}

func newStress(t *testing.T, seed uint64) *stress {
	s := &stress{t: t, seed: seed}
	s.loop = xtc.NewLoop(xtc.WithWorkers(1+int(seed%4)), xtc.WithLogger(slog.New(lossCounter{slog.DiscardHandler, &s.reported})))
	if seed%5 == 0 {
		s.loop.Observe()
	}
	return s
}

// A lossCounter adds up what the log says was dropped.
type lossCounter struct {
	slog.Handler
	total *atomic.Int64
}

func (lossCounter) Enabled(context.Context, slog.Level) bool { return true }
func (h lossCounter) WithAttrs([]slog.Attr) slog.Handler     { return h }

func (h lossCounter) Handle(_ context.Context, r slog.Record) error {
	for a := range r.Attrs {
		if r.Message == "mail dropped" && (a.Key == "count" || a.Key == "unlogged") {
			h.total.Add(a.Value.Int64())
		}
	}
	return nil
}

func (s *stress) run() {
	tree := sup.Tree{MaxRestarts: 1 << 30}
	for i := range s.addrs {
		name := fmt.Sprint("server", i)
		s.addrs[i] = proc.Named(s.loop, name)
		tree.Children = append(tree.Children, sup.Child{ID: name, Name: name, Spec: s.server(i),
			Options: []proc.Option{proc.WithMailboxCap(1 << (i + i/6))}})
	}
	lt.Start(s.t, context.Background(), tree, proc.WithLoop(s.loop))

	var clients sync.WaitGroup
	shutDown := make(chan struct{})
	for i := range stressClients {
		clients.Add(1)
		if i%2 == 0 {
			go func() {
				defer clients.Done()
				s.client(context.Background(), i, shutDown)
			}()
			continue
		}
		lt.Start(s.t, context.Background(), proc.Func(func(p *proc.Proc) error {
			defer clients.Done()
			s.client(p, i, shutDown)
			return nil
		}), proc.WithLoop(s.loop))
	}
	ctx, cancel := context.WithTimeout(context.Background(), lt.Patience)
	defer cancel()
	select {
	case <-shutDown:
	case <-ctx.Done():
		s.t.Errorf("the clients hang after %d operations", s.ops.Load())
	}
	lt.OK(s.t, s.loop.Shutdown(ctx))
	clients.Wait()
	s.balance()
}

func (s *stress) balance() {
	var accepted, handled int64
	for client := range s.handled {
		for i := range s.handled[client] {
			n := s.handled[client][i].Load()
			if n > 1 {
				s.t.Errorf("job %d of client %d was handled %d times, or after it was refused", i, client, n)
			}
			if s.oneWay[client][i] {
				accepted, handled = accepted+1, handled+int64(n)
			}
		}
	}
	reported := s.reported.Load()
	if accepted != handled+reported || handled == 0 || s.loop.Stats().Dropped < uint64(reported) {
		s.t.Errorf("%d accepted, %d handled, %d reported, %d counted", accepted, handled, reported, s.loop.Stats().Dropped)
	}
}

func (s *stress) server(i int) svr.Def[int] {
	inline := i%4 == 3
	return svr.Def[int]{
		Init:   func(*proc.Proc) (int, error) { return i, nil },
		Inline: inline,
		Routes: []svr.Route[int]{svr.Handle(doJob, func(_ int, ctx context.Context, j job) (int, error) {
			return j.number, s.handle(ctx, i, j, inline)
		})},
		Info: func(_ int, p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			j, ok := m.Value.(job)
			if b := m.Bytes(); !ok {
				j = job{client: int(b[0]), number: int(b[1])<<8 | int(b[2]), action: action(b[3])}
			}
			return s.handle(p, i, j, inline)
		},
	}
}

func (s *stress) handle(ctx context.Context, server int, j job, inline bool) error {
	if j.client >= 0 {
		s.handled[j.client][j.number].Add(1)
	}
	if j.client >= 0 && j.client < stressClients/2 { // those send only by name
		if latest := &s.latest[server][j.client]; j.number < *latest {
			s.t.Errorf("server %d got job %d of client %d after job %d", server, j.number, j.client, *latest)
		} else {
			*latest = j.number
		}
	}
	switch {
	case j.action == panics:
		panic("as asked")
	case j.action == stops:
		return svr.Stop(errors.New("as asked"))
	case j.action == spawns:
		pid, _ := proc.Handler(func(*proc.Proc, proc.Msg) error { return proc.ErrDone }).Start(ctx)
		pid.Stop(xtc.ErrShutdown)
	case inline: // it has promised to do none of the rest
	case j.action == yields:
		runtime.Gosched()
	case j.action == sleeps:
		time.Sleep(300 * time.Microsecond) // long enough for the watcher to act
	case j.action == leavesThreadLocked:
		runtime.LockOSThread()
	case j.action == goexits:
		runtime.Goexit()
	case j.action == callsAnother:
		_, _ = doJob.Call(ctx, s.addrs[j.other], job{client: -1})
	case j.action == callsWithBackground:
		_, _ = doJob.Call(context.Background(), s.addrs[j.other], job{client: -1})
	}
	return nil
}

func (s *stress) client(ctx context.Context, client int, shutDown chan<- struct{}) {
	r := rand.New(rand.NewPCG(s.seed, uint64(client)))
	for i := range stressOps {
		if s.ops.Add(1) == stressClients*stressOps*9/10 {
			close(shutDown)
		}
		j := job{client: client, number: i, other: r.IntN(stressServers)}
		if r.IntN(12) == 0 {
			j.action = action(r.IntN(int(actions)))
		}
		s.operate(ctx, r, j)
	}
}

func (s *stress) operate(ctx context.Context, r *rand.Rand, j job) {
	to, ops := s.addrs[r.IntN(stressServers)], 4
	var pid proc.PID
	if j.client >= stressClients/2 {
		pid, _ = to.Resolve(ctx)
		to, ops = pid, 8
	}
	if r.IntN(8) == 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.IntN(200))*time.Microsecond)
		defer cancel()
	}
	if r.IntN(50) == 0 {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	var err error
	switch r.IntN(ops) {
	case 0:
		n, err := doJob.Call(ctx, to, j)
		s.called(j, n, err)
		return
	case 1:
		n, err := doJob.Go(ctx, to, j).Wait(ctx)
		s.called(j, n, err)
		return
	case 2, 3:
		err = doJob.Cast(ctx, to, j)
	case 4:
		err = proc.SendWait(ctx, to, proc.Msg{Value: j})
	case 5:
		err = pid.SendValue(j)
	case 6:
		err = pid.Send([]byte{byte(j.client), byte(j.number >> 8), byte(j.number), byte(j.action)})
	default:
		if r.IntN(40) == 0 {
			pid.Kill()
		}
		return
	}
	if s.oneWay[j.client][j.number] = err == nil; err != nil {
		s.handled[j.client][j.number].Add(1) // so that a handling is one too many
	}
}

func (s *stress) called(j job, answer int, err error) {
	count := &s.handled[j.client][j.number]
	failure, failed := errors.AsType[*svr.CallError](err)
	switch {
	case err == nil && (answer != j.number || count.Load() != 1):
		s.t.Errorf("job %+v was handled %d times and answered with %d", j, count.Load(), answer)
	case err != nil && !failed:
		s.t.Errorf("job %+v: %v is no CallError", j, err)
	case failed && !failure.Started:
		count.Add(1) // so that a handling is one too many
	}
}
