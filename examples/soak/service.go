package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	loopback     = "127.0.0.1:0"
	usualClients = 5
	clients      = overload * usualClients
)

// A service is a server on a loop of its own, with its clients and their counts.
type service struct {
	name    string
	usual   float64       // requests a second
	pace    time.Duration // between one client's requests
	request []byte        // a harmless one with a long reply, for clients that misbehave
	listen  func(context.Context) (*xnet.Listener, sup.Tree, error)
	verify  func(ctx context.Context, addr string) error // finds all that was acknowledged
	clients []client
	victims []*victim

	ln   *xnet.Listener
	addr string
	loop *xtc.Loop
	root proc.PID

	acked, dialed, stalled, silent, garbage atomic.Int64
}

// A victim is a kind of process to kill.
type victim struct {
	kind   string
	names  []string      // none for the connections' processes
	gap    time.Duration // the mean time between kills
	killed atomic.Int64
}

// victims returns those that every service has, and then more.
func victims(listener string, more ...*victim) []*victim {
	return append([]*victim{
		{kind: "connection", gap: 100 * time.Millisecond},
		{kind: "listener", names: []string{listener}, gap: 10 * time.Second},
	}, more...)
}

func paceOf(usual float64) time.Duration {
	return time.Duration(usualClients * float64(time.Second) / usual)
}

func (s *service) start(ctx context.Context, fail func(error)) error {
	ln, tree, err := s.listen(ctx)
	if err != nil {
		return err
	}
	// Kills fill the log, and a restart would hide a panic.
	watch := func(_ []string, a slog.Attr) slog.Attr {
		if err, ok := a.Value.Any().(error); ok && errors.As(err, new(*proc.PanicError)) {
			fail(fmt.Errorf("%s: %w", s.name, err))
		}
		return a
	}
	s.ln, s.addr = ln, ln.Addr().String()
	s.loop = xtc.NewLoop(xtc.WithLogger(slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: watch}))))
	tree.MaxRestarts, tree.Within = 1000, time.Second
	if s.root, err = tree.Start(ctx, proc.WithLoop(s.loop)); err != nil {
		return errors.Join(err, s.stop())
	}
	go func() {
		if err := s.root.Wait(context.Background()); err != nil && !errors.Is(err, xtc.ErrShutdown) {
			fail(fmt.Errorf("%s gave up: %w", s.name, err))
		}
	}()
	return nil
}

func (s *service) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return errors.Join(s.loop.Shutdown(ctx), s.ln.Close())
}

// running returns the processes of v's kind.
func (s *service) running(v *victim) (pids []proc.PID) {
	for _, p := range proc.List(s.loop, proc.PID{}, 1000) {
		if slices.Contains(v.names, p.Name) || v.names == nil && p.Name == "" && p.PID != s.root {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// kill counts a process only if it died of it.
func (r *round) kill(s *service, v *victim, rng *rand.Rand) error {
	return proc.Run(context.Background(), func(p *proc.Proc) error {
		for on := true; on; on = r.sleep(time.Millisecond) {
			pids := s.running(v)
			if len(pids) == 0 {
				continue
			}
			pid := pids[rng.IntN(len(pids))]
			p.Monitor(pid)
			pid.Kill()
			if down, err := proc.RecvAs[proc.Down](p, patience); err != nil {
				return fmt.Errorf("%s %v has outlived its kill: %w", v.kind, pid, err)
			} else if errors.Is(down.Reason, xtc.ErrKilled) {
				v.killed.Add(1)
				break
			}
		}
		return nil
	})
}

// settle waits until what was killed is back, and no connection has a process.
func (s *service) settle() error {
	return eventually("restarts, and for the connections' processes to end", func() bool {
		children, err := sup.Children(context.Background(), s.root)
		return err == nil && !slices.ContainsFunc(children, func(c sup.ChildInfo) bool { return c.PID == proc.PID{} }) &&
			!slices.ContainsFunc(s.victims, func(v *victim) bool { return len(s.running(v)) != len(v.names) })
	})
}

// audit kills every named process once more, so that kaka answers from its files,
// and then looks for all that was acknowledged.
func (s *service) audit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, v := range s.victims {
		for _, pid := range s.running(v) {
			pid.Kill()
			_ = pid.Wait(ctx) // settle reports one that stays
		}
	}
	err := s.settle()
	for again := err == nil && s.verify != nil; again; {
		err = s.verify(ctx, s.addr)
		again = err != nil && !errors.Is(err, errLost) && ctx.Err() == nil // a slow audit is dropped as idle
	}
	if err != nil {
		return fmt.Errorf("%s: audit: %w", s.name, err)
	}
	return nil
}
