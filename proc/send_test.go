package proc_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

var sizes = []int{1, 64, 65, 256, 257, 20 << 10, 1 << 20}

func TestCopies(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		self := p.Self()
		for _, path := range []struct {
			name   string
			copies bool
			from   proc.PID
			send   func(xtc.Buf) error
		}{
			{"Proc.Send", true, self, func(b xtc.Buf) error { return p.Send(self, b.Bytes()) }},
			{"PID.Send", true, proc.PID{}, func(b xtc.Buf) error { return self.Send(b.Bytes()) }},
			{"Proc.SendOwned", false, self, func(b xtc.Buf) error { return p.SendOwned(self, b) }},
			{"PID.SendOwned", false, proc.PID{}, self.SendOwned},
			{"SendWait", false, self, func(b xtc.Buf) error { return proc.SendWait(p, self, proc.Msg{Buf: b}) }},
		} {
			for _, n := range sizes {
				want := bytes.Repeat([]byte{byte(n)}, n)
				b := xtc.Clone(want)
				at := &b.Bytes()[0]
				lt.OK(t, path.send(b))
				if path.copies {
					b.Bytes()[0]++
				} else {
					lt.Panics(t, func() { b.Bytes() })
				}
				m := next(t, p)
				b.Release()
				if copied := &m.Bytes()[0] != at; copied != path.copies || !bytes.Equal(m.Bytes(), want) || m.From != path.from {
					t.Errorf("%s of %d bytes: copied %v, from %v", path.name, n, copied, m.From)
				}
				m.Release()
			}
		}
		v := new(int)
		lt.OK(t, p.SendValue(self, v))
		lt.Equal(t, lt.Recv[*int](t, p), v)
	})
}

func TestHandlerOwnsItsMessage(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		var kept []xtc.Buf
		pid := lt.Start(t, p, as(func(_ *proc.Proc, m proc.Msg) error {
			kept = append(kept, m.Buf)
			return nil
		}))
		var at []*byte
		for i := range 100 {
			b := xtc.Clone([]byte{byte(i)})
			at = append(at, &b.Bytes()[0])
			lt.OK(t, p.SendOwned(pid, b))
			synctest.Wait()
		}
		pid.Kill()
		lt.OK(t, pid.Wait(p))
		for i := range at {
			lt.Equal(t, &kept[i].Bytes()[0], at[i])
			lt.Equal(t, *at[i], byte(i))
		}
	})
}

func TestSteadyPathDoesNotAllocate(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector makes pools drop items")
	}
	for name, as := range kinds {
		lt.Run(t, func(p *proc.Proc) {
			echo := lt.Start(t, p, as(func(p *proc.Proc, m proc.Msg) error { return p.SendOwned(m.From, m.Buf) }))
			for _, n := range sizes[:6] {
				data := make([]byte, n)
				allocs := testing.AllocsPerRun(200, func() {
					lt.OK(t, p.Send(echo, data))
					lt.OK(t, p.SendOwned(echo, xtc.Alloc(n)))
					lt.OK(t, proc.SendWait(p, proc.Addr(&echo), proc.Msg{Buf: xtc.Alloc(n)}))
					lt.OK(t, p.SendValue(echo, &data))
					for range 4 {
						m, err := p.Recv()
						lt.OK(t, err)
						m.Release()
					}
				})
				if allocs != 0 {
					t.Errorf("%s, %d bytes: %v allocations", name, n, allocs)
				}
			}
		})
	}
}

func TestRefusedSendLeavesTheBuffer(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		full := lt.Start(t, p, deaf, proc.WithMailboxCap(1))
		lt.OK(t, full.Send(nil))
		b := xtc.Clone([]byte("mine"))
		for to, want := range map[proc.PID]error{full: xtc.ErrFull, exited(t, p): xtc.ErrNoProc, {}: xtc.ErrNoProc} {
			lt.Is(t, p.Send(to, b.Bytes()), want)
			lt.Is(t, p.Send(to, make([]byte, 1<<20)), want)
			lt.Is(t, p.SendValue(to, 1), want)
			lt.Is(t, p.SendOwned(to, b), want)
			if to == full {
				want = xtc.ErrTimeout
			}
			ctx, cancel := context.WithTimeout(p, time.Second)
			lt.Is(t, proc.SendWait(ctx, to, proc.Msg{Buf: b}), want)
			cancel()
			lt.Equal(t, string(b.Bytes()), "mine")
		}
		lt.Is(t, proc.SendWait(p, nil, proc.Msg{Buf: b}), xtc.ErrNoProc)

		b.Release()
		lt.Panics(t, func() { _ = p.SendOwned(p.Self(), b) }) //xtcvet:ignore the use must panic
		noMail(t, p)
	})
}

func TestMailboxBounds(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		byCount := lt.Start(t, p, deaf)
		for range 4096 {
			lt.OK(t, byCount.Send(nil))
		}
		lt.Is(t, byCount.Send(nil), xtc.ErrFull)

		oversized := lt.Start(t, p, deaf, proc.WithMailboxBytes(10))
		lt.OK(t, oversized.Send(make([]byte, 1000)))
		lt.Is(t, oversized.Send([]byte{1}), xtc.ErrFull)

		for _, pid := range []proc.PID{byCount, oversized} {
			pid.Stop(nil)
			lt.OK(t, pid.Wait(p))
		}
		lt.Equal(t, p.Loop().Stats().Dropped, 4097)
	})
}

func TestSignalsCannotBeForged(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for _, v := range []any{proc.Down{}, &proc.Down{}, proc.Exit{}, &proc.Exit{}} {
			lt.Is(t, p.SendValue(p.Self(), v), xtc.ErrInvalid)
			lt.Is(t, p.Self().SendValue(v), xtc.ErrInvalid)
			lt.Is(t, proc.SendWait(p, p.Self(), proc.Msg{Value: v}), xtc.ErrInvalid)
			lt.Panics(t, func() { p.After(0, v) })
			lt.Panics(t, func() { p.Every(1, v) })
		}
		noMail(t, p)
		lt.OK(t, proc.SendWait(context.Background(), p.Self(), proc.Msg{From: p.Self()}))
		lt.Equal(t, next(t, p).From, proc.PID{})
	})
}

func TestSendWaitOutlivesItsReceiver(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		old := lt.Start(t, p, deaf, proc.WithMailboxCap(1), proc.WithName("n"))
		lt.OK(t, old.Send(nil))
		errs := make(chan error, 1)
		b := xtc.Alloc(3)
		go func() { errs <- proc.SendWait(p, old, proc.Msg{Buf: b}) }()
		named := make(chan error, 1)
		go func() { named <- proc.SendWait(p, proc.Named(p.Loop(), "n"), proc.Msg{Value: 7}) }()
		synctest.Wait()
		proc.Unregister(p.Loop(), "n")
		lt.OK(t, proc.Register(p.Loop(), "n", p.Self()))
		old.Kill()
		lt.Is(t, <-errs, xtc.ErrNoProc)
		lt.Equal(t, b.Len(), 3)
		lt.OK(t, <-named)
		lt.Equal(t, lt.Recv[int](t, p), 7)
	})
}

func TestSendWaitToOwnFullMailboxFails(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := watch(t, p, proc.Func(func(p *proc.Proc) error {
			for {
				if err := proc.SendWait(p, p.Self(), proc.Msg{}); err != nil {
					return err
				}
			}
		}), proc.WithMailboxCap(2))
		lt.Is(t, reasonOf(t, p, pid), xtc.ErrFull)
	})
}

// A letter is a message in the model of a mailbox.
type letter struct {
	id, size int
	result   chan error
	cancel   func()
}

type model struct {
	count, bytes    int
	queued, waiting []letter
}

func (m *model) fits(l letter) bool {
	used := l.size
	for _, q := range m.queued {
		used += q.size
	}
	return len(m.queued) == 0 || len(m.queued) < m.count && used <= m.bytes
}

// settle admits waiting senders in order, and checks that the others still wait.
func (m *model) settle(t *testing.T) {
	synctest.Wait()
	for len(m.waiting) > 0 && m.fits(m.waiting[0]) {
		l := m.waiting[0]
		lt.OK(t, <-l.result)
		l.cancel()
		m.queued, m.waiting = append(m.queued, l), m.waiting[1:]
	}
	for _, l := range m.waiting {
		lt.Equal(t, len(l.result), 0)
	}
}

func (m *model) step(t *testing.T, p *proc.Proc, r *rand.Rand, id int) {
	l := letter{id: id, size: r.IntN(120), result: make(chan error, 1)}
	switch op := r.IntN(10); {
	case op < 2:
		data := make([]byte, max(l.size, 1))
		l.size, data[0] = len(data), byte(id)
		if err := p.Send(p.Self(), data); len(m.waiting) == 0 && m.fits(l) {
			lt.OK(t, err)
			m.queued = append(m.queued, l)
		} else {
			lt.Is(t, err, xtc.ErrFull)
		}
	case op < 5:
		var ctx context.Context
		ctx, l.cancel = context.WithCancel(p)
		go func() { l.result <- proc.SendWait(ctx, p.Self(), proc.Msg{Buf: xtc.Alloc(l.size), Value: byte(id)}) }()
		m.waiting = append(m.waiting, l)
	case op == 5 && len(m.waiting) > 0:
		i := r.IntN(len(m.waiting))
		m.waiting[i].cancel()
		lt.Is(t, <-m.waiting[i].result, context.Canceled)
		m.waiting = slices.Delete(m.waiting, i, i+1)
	default:
		mod := byte(1 + r.IntN(3))
		ctx, cancel := context.WithTimeout(p, time.Millisecond)
		defer cancel()
		got, err := p.RecvMatch(ctx, func(m proc.Msg) bool { return idOf(m)%mod == 0 })
		wanted := func(l letter) bool { return byte(l.id)%mod == 0 }
		i := slices.IndexFunc(m.queued, wanted)
		if j := slices.IndexFunc(m.waiting, wanted); i < 0 && j >= 0 { // skipped mail locks no sender out
			lt.OK(t, <-m.waiting[j].result)
			m.waiting[j].cancel()
			i, m.queued = len(m.queued), append(m.queued, m.waiting[j])
			m.waiting = slices.Delete(m.waiting, j, j+1)
		}
		if i < 0 {
			lt.Is(t, err, xtc.ErrTimeout)
			return
		}
		lt.OK(t, err)
		lt.Equal(t, idOf(got), byte(m.queued[i].id))
		lt.Equal(t, got.Len(), m.queued[i].size)
		got.Release()
		m.queued = slices.Delete(m.queued, i, i+1)
	}
}

func idOf(m proc.Msg) byte {
	if id, ok := m.Value.(byte); ok {
		return id
	}
	return m.Bytes()[0]
}

func TestMailboxAgainstModel(t *testing.T) {
	for seed := range uint64(30) {
		lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
			r := rand.New(rand.NewPCG(seed, 0))
			m := &model{count: 1 + r.IntN(8), bytes: 1 + r.IntN(400)}
			pid := watch(t, p, proc.Func(func(p *proc.Proc) error {
				for id := range 250 {
					m.step(t, p, r, id)
					m.settle(t)
				}
				return nil
			}), proc.WithMailboxCap(m.count), proc.WithMailboxBytes(m.bytes))
			if err := reasonOf(t, p, pid); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			for _, l := range m.waiting { // one that gives up at the exit may let the next in
				if <-l.result == nil {
					m.queued = append(m.queued, l)
				}
			}
			lt.Equal(t, p.Loop().Stats().Dropped, uint64(len(m.queued)))
		})
	}
}
