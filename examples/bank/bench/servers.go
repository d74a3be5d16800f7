package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const kind durable.Kind = "row"

type row struct {
	Count int
	Rest  []byte
}

func (r *row) update(context.Context, struct{}) (int, error) {
	if r.Count++; r.Rest == nil {
		r.Rest = make([]byte, stateSize-8)
	}
	return r.Count, nil
}

// A hop is a link in a chain of messages or timers.
type hop struct {
	Chain, Left int
	Sent        int64
}

var (
	update = svr.NewMethod[struct{}, int]("update")
	relay  = svr.NewMethod[hop, struct{}]("relay")
)

type chain int

const (
	byMessage chain = iota + 1
	byTimer
)

// servers is goxtc's contender. Each round has a System of its own.
type servers struct {
	load    load
	ids     bool
	chain   chain // what the callers start, in place of updates
	cold    int   // if not zero, the keys in the store, of which a round updates some once each
	pending int   // timers that are not due

	store
	system *durable.System
	tally  tally
	times  [][]time.Duration // of each chain's hops
	done   chan struct{}
}

func (s servers) prepare(ctx context.Context, db database) (_ contender, err error) {
	if s.store, err = db.newStore(ctx); err != nil {
		return nil, err
	}
	s.system, err = durable.New(durable.Config{Store: s.store, Defs: []durable.AnyDef{
		durable.Def[row]{Kind: kind, Routes: []svr.Route[*row]{
			svr.Handle(update, (*row).update),
			svr.Handle(relay, func(r *row, ctx context.Context, h hop) (struct{}, error) { return s.relay(ctx, r, h) }),
		}},
	}})
	if err == nil {
		err = s.fill(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &s, nil
}

// fill copies one server's state to every key, and adds the pending timers.
func (s *servers) fill(ctx context.Context) error {
	model := kind.ID("model")
	err := s.serve(ctx, func() error {
		_, err := update.Call(ctx, s.system.Addr(model), struct{}{})
		return err
	})
	if err != nil {
		return err
	}
	found, err := s.Read(ctx, []durable.Query{{ID: model, State: true}})
	if err != nil {
		return err
	}
	s.tally.counts = map[int]int{}
	keys, later := max(s.cold, s.load.keys), time.Now().Add(time.Hour).Truncate(time.Second)
	var ids []durable.ID
	for k := range keys {
		ids, s.tally.counts[k] = append(ids, kind.ID(key(k))), 1
	}
	slices.SortFunc(ids, durable.ID.Compare)
	for ids := range slices.Chunk(ids, max(1, 5000/max(1, s.pending/keys))) {
		records, err := s.Load(ctx, ids, later)
		if err != nil {
			return err
		}
		writes := make([]durable.Write, len(ids))
		for i, id := range ids {
			writes[i] = durable.Write{ID: id, Epoch: records[i].Epoch, State: found[0].State}
			for n := range s.pending / keys {
				later = later.Add(time.Second)
				writes[i].SetTimers = append(writes[i].SetTimers, durable.Task{
					To: id, Timer: fmt.Sprint("pending ", n), Method: relay.Name(), Data: make([]byte, 32), Sent: later, Due: later,
				})
			}
		}
		if _, err := s.Commit(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}

func (s *servers) serve(ctx context.Context, f func() error) error {
	loop := xtc.NewLoop()
	_, err := s.system.Start(ctx, proc.WithLoop(loop))
	if err == nil {
		err = f()
	}
	return errors.Join(err, loop.Shutdown(ctx))
}

func (s *servers) update(ctx context.Context, k int) (int, error) {
	if s.ids {
		ctx = durable.WithRequestID(ctx, fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()))
	}
	return update.Call(ctx, s.system.Addr(kind.ID(key(k))), struct{}{})
}

// once gives each of the keys to one caller.
func once(keys []int) func(int) (int, bool) {
	var taken atomic.Int64
	return func(int) (int, bool) {
		i := int(taken.Add(1)) - 1
		return keys[min(i, len(keys)-1)], i < len(keys)
	}
}

func (s *servers) round(ctx context.Context) (result sample, err error) {
	err = s.serve(ctx, func() error {
		// Unless the keys are to be cold, this is only a warm-up that loads them.
		keys := rand.Perm(max(s.cold, s.load.keys))[:s.load.keys]
		result, err = load{callers: callers}.drive(ctx, &s.tally, once(keys), s.update)
		switch {
		case err != nil || s.cold > 0:
		case s.chain == 0:
			result, err = s.load.drive(ctx, &s.tally, s.load.random(), s.update)
		default:
			result, err = s.chains(ctx)
		}
		return err
	})
	return result, err
}

func (s *servers) relay(ctx context.Context, r *row, h hop) (none struct{}, err error) {
	r.Rest[0]++
	now := time.Now()
	s.times[h.Chain] = append(s.times[h.Chain], time.Duration(now.UnixNano()-h.Sent))
	switch h.Left, h.Sent = h.Left-1, now.UnixNano(); {
	case h.Left == 0:
		durable.AfterCommit(ctx, func() { s.done <- struct{}{} })
		return none, nil
	case s.chain == byTimer:
		return none, durable.SetTimer(ctx, key(h.Chain), now, relay, h)
	}
	return none, durable.Send(ctx, relay, kind.ID(key(rand.IntN(s.load.keys))), h)
}

// chains times each hop from its handler to the next one.
func (s *servers) chains(ctx context.Context) (sample, error) {
	hops := max(2, int(s.load.time/(20*time.Millisecond)))
	s.times, s.done = make([][]time.Duration, s.load.callers), make(chan struct{}, s.load.callers)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	errs := make([]error, s.load.callers)
	began := time.Now()
	var wg sync.WaitGroup
	for i := range s.load.callers {
		wg.Go(func() {
			if _, errs[i] = relay.Call(ctx, s.system.Addr(kind.ID(key(rand.IntN(s.load.keys)))), hop{i, hops, time.Now().UnixNano()}); errs[i] == nil {
				select {
				case <-s.done:
				case <-ctx.Done():
					errs[i] = ctx.Err()
				}
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(began)
	if err := errors.Join(errs...); err != nil {
		return sample{}, err
	}
	times := slices.Concat(s.times...)
	if len(times) != hops*s.load.callers {
		return sample{}, fmt.Errorf("%d hops in place of %d", len(times), hops*s.load.callers)
	}
	return newSample(times, elapsed), nil
}
