package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// defaultStopTime is the time from Stop to Kill, where no caller's context decides that.
	defaultStopTime = 30 * time.Second

	// Before its links close, a node waits up to answerTime for the calls that are open on them, and
	// up to ownAnswerTime for its own calls to names and entities.
	answerTime    = 2 * time.Second
	ownAnswerTime = 7 * time.Second

	// hurryTime is how long a node that is out of patience, or has no lease, takes to go.
	hurryTime = time.Second
)

// Run is a service's whole main. It joins a cluster on a new loop, and serves the tree that
// it is given until ctx ends (nil) or the tree gives up. It then stops the tree, whose hosts and
// standbys hand over as their turn comes, and leaves. Other processes get 30 s, as in [sup.Run].
func Run(ctx context.Context, cfg Config, tree func(*Cluster) sup.Tree, opts ...xtc.Option) error {
	if tree == nil {
		return invalid("nil function")
	}
	l, lasting := xtc.NewLoop(opts...), context.WithoutCancel(ctx)
	c, err := Join(ctx, l, cfg)
	var pid proc.PID
	if err == nil {
		pid, err = tree(c).Start(ctx, proc.WithLoop(l))
	}
	if err == nil {
		_ = pid.Wait(ctx)
		c.stopping.Store(true)
		pid.Stop(xtc.ErrShutdown)
		_ = pid.Wait(lasting)
		err = procOf(pid).ExitReason()
	}
	if errors.Is(err, xtc.ErrShutdown) && !errors.Is(err, sup.ErrRestartLimit) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = nil
	}
	grace, cancel := context.WithTimeout(lasting, defaultStopTime)
	defer cancel()
	late := l.Shutdown(grace)
	if late == nil && c != nil {
		late = c.result
	}
	return errors.Join(err, late)
}

// Drain makes the node take no more starts, for good, and hands its singletons and entities over.
// Each finishes its mail and is stopped with [xtc.ErrShutdown]. The node stays a member with its
// links up, and keeps its registered names and its members of groups.
//
// It returns once etcd has recorded that. If ctx ends first, the drain goes on. It also gives an
// error if an entity was killed for outlasting [WithStopTimeout].
func (c *Cluster) Drain(ctx context.Context) error {
	c.hosting.end()
	var killed int
	err := c.await(ctx, forever, "the drain", func() bool {
		killed = c.killed
		return c.over || c.serving == 0 && c.current.Load().drained()
	})
	if err == nil && killed > 0 {
		err = errKilled(killed)
	}
	if err != nil {
		return fmt.Errorf("cluster: draining: %w", err)
	}
	return nil
}

func errKilled(n int) error {
	return fmt.Errorf("%w: %d holders did not stop in time", xtc.ErrKilled, n)
}

// Leave drains the node, stops the holders of its registered names, and waits until the casts that
// it has accepted are with their servers. It then closes the links in order and gives up the
// lease. The loop's shutdown does the same, but keeps the links until every other process has exited.
//
// If ctx ends first the holders are killed. After that or any other error the node has
// left all the same, but the others may have to wait for its lease to run out.
func (c *Cluster) Leave(ctx context.Context) error {
	c.staying.end()
	c.lingers.end()
	if err := c.agent.Wait(ctx); err != nil {
		c.patient.end()
		return fmt.Errorf("cluster: leaving: the holders that were left are killed: %w", err)
	}
	return c.result
}

// leave ends the last incarnation.
func (c *Cluster) leave(inc *incarnation) error {
	_, lostBefore := c.router.Load()
	errs := []error{c.Drain(c.patient)}
	if c.loop.Closed() {
		c.outlastOthers()
	}
	if all := inc.table.Close(); !all.Retire(c.patient, forever) {
		errs = append(errs, fmt.Errorf("cluster: leaving: %w", errKilled(all.Kill())))
	}
	c.stopRelays()
	if left := inc.flushCasts(); left > 0 {
		errs = append(errs, fmt.Errorf("cluster: leaving: %d casts have reached no server: %w", left, xtc.ErrTimeout))
	}
	if _, lost := c.router.Load(); lost > lostBefore {
		errs = append(errs, fmt.Errorf("cluster: leaving: %d casts were dropped: %w", lost-lostBefore, xtc.ErrNoProc))
	}
	inc.awaitAnswers()
	return errors.Join(append(errs, inc.end(inc.stepTime(c.cfg.Lease)))...)
}

// stepTime returns the time for a step of leaving that may take d, unless the node is in a hurry.
func (inc *incarnation) stepTime(d time.Duration) time.Duration {
	if inc.c.patient.Err() != nil || inc.leased.Err() != nil {
		return min(d, hurryTime)
	}
	return d
}

// flushCasts refuses new requests, and waits for as long as servers go on taking the node's casts.
func (inc *incarnation) flushCasts() (left int) {
	c := inc.c
	flush := func(d time.Duration) (left int) {
		ctx, cancel := context.WithTimeout(c.patient, d)
		defer cancel()
		return c.router.Flush(ctx, errLeft)
	}
	left = flush(0)
	for before := left + 1; left > 0 && left < before; {
		before, left = left, flush(inc.stepTime(c.patience()))
	}
	return left
}

// awaitAnswers waits for the calls that closing the links would fail.
func (inc *incarnation) awaitAnswers() {
	c, began := inc.c, time.Now()
	for tries := 0; c.patient.Err() == nil; tries++ {
		var limit time.Duration
		waiting, _ := c.router.Load()
		switch some, routed := inc.port.OpenCalls(); {
		case routed || waiting > 0:
			limit = ownAnswerTime
		case some:
			limit = answerTime
		}
		if time.Since(began) >= inc.stepTime(limit) {
			return
		}
		c.sleep(c.patient, c.backOff(min(tries, 4)))
	}
}

// outlastOthers waits for the other processes of a loop that is shutting down, which may need the
// links to the end.
func (c *Cluster) outlastOthers() {
	ctx, cancel := c.within(c.lingers, c.patient)
	defer cancel()
	for _, p := range c.loop.Procs() {
		if info, ok := pidOf(p).Info(); ok && info.Kind != helperKind && p.Wait(ctx) != nil {
			return
		}
	}
}

// handOver retires what a host or a standby, p, runs, and kills what outlasts limit. If that is
// zero, a drain has no limit of its own, and a stop of p has the default.
func (c *Cluster) handOver(p *proc.Proc, all placement.Holders, limit time.Duration) {
	retire := func(ctx context.Context, limit time.Duration) bool {
		ctx, cancel := c.within(ctx, c.patient)
		defer cancel()
		return all.Retire(ctx, limit)
	}
	if limit == 0 {
		if limit = defaultStopTime; p.Err() == nil && retire(p, forever) {
			return
		}
	}
	if !retire(context.WithoutCancel(p), limit) {
		c.kill(all)
	}
}

// kill kills holders that did not stop in time.
func (c *Cluster) kill(all placement.Holders) {
	n := all.Kill()
	if n == 0 {
		return
	}
	c.log.Warn("holders killed", "count", n)
	c.update(func() {
		if c.hosting.Err() != nil {
			c.killed += n
		}
	})
}

// A holderSpec is the Spec of a host or a standby. It bounds its own stop, so that by default its
// supervisor need not.
type holderSpec struct{ proc.Init }

// StopsInTime is how package sup knows.
func (holderSpec) StopsInTime() {}
