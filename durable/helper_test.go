package durable_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	ok      = looptest.OK
	is      = looptest.Is
	errTest = errors.New("a test's error")
)

const notes durable.Kind = "notes"

// A book is the tests' state. A request names a script of the test's, and notes its own text.
type book struct{ Lines []string }

var (
	run  = svr.NewMethod[string, string]("run")
	read = svr.NewMethod[struct{}, string]("read")
)

type script func(ctx context.Context, b *book) error

// A spy is a store whose commits can be counted and held up.
type spy struct {
	*memory.Store
	commits, writes atomic.Int64
	gate            atomic.Pointer[chan struct{}]
	loseNext        atomic.Bool
}

func (s *spy) Commit(ctx context.Context, writes []durable.Write) ([]bool, error) {
	if gate := s.gate.Load(); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.commits.Add(1)
	s.writes.Add(int64(len(writes)))
	fenced, err := s.Store.Commit(ctx, writes)
	if s.loseNext.Swap(false) {
		return nil, errTest
	}
	return fenced, err
}

func (s *spy) hold() (release func()) {
	gate := make(chan struct{})
	s.gate.Store(&gate)
	return func() { close(gate) }
}

// A rig is a System in a bubble. A test sets the fields that it needs before it calls start.
type rig struct {
	*testing.T
	*durable.System
	p       *proc.Proc
	pid     proc.PID
	store   *spy
	def     durable.Def[book]
	cfg     durable.Config
	scripts map[string]script // by the first word of the request
	runs    atomic.Int64
}

func bubble(t *testing.T, f func(r *rig)) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := &rig{T: t, p: p, store: &spy{Store: memory.New()}, scripts: map[string]script{}}
		r.def = durable.Def[book]{Kind: notes, Routes: []svr.Route[*book]{
			svr.Handle(read, func(b *book, _ context.Context, _ struct{}) (string, error) { return strings.Join(b.Lines, ","), nil }),
			svr.Handle(run, func(b *book, ctx context.Context, text string) (_ string, err error) {
				r.runs.Add(1)
				b.Lines = append(b.Lines, text)
				if word, _, _ := strings.Cut(text, " "); r.scripts[word] != nil {
					err = r.scripts[word](ctx, b)
				}
				return strings.Join(b.Lines, ","), err
			}),
		}}
		f(r)
	})
}

// another starts a System on r's store.
func (r *rig) another(defs ...durable.AnyDef) (*durable.System, proc.PID) {
	r.Helper()
	cfg := r.cfg
	if cfg.Store, cfg.Defs = r.store, defs; defs == nil {
		cfg.Defs = []durable.AnyDef{r.def}
	}
	s, err := durable.New(cfg)
	ok(r, err)
	return s, looptest.Start(r, r.p, s)
}

func (r *rig) start(defs ...durable.AnyDef) {
	r.Helper()
	r.System, r.pid = r.another(defs...)
}

func (r *rig) stop() {
	r.pid.Stop(xtc.ErrShutdown)
	ok(r, r.pid.Wait(r.p))
}

func (r *rig) kill() {
	r.pid.Kill()
	ok(r, r.pid.Wait(r.p))
	synctest.Wait()
}

func (r *rig) at(key string) proc.Addr { return r.Addr(notes.ID(key)) }

func (r *rig) do(key, text string) string {
	r.Helper()
	got, err := run.Call(r.p, r.at(key), text)
	ok(r, err)
	return got
}

func (r *rig) fails(key, text string, with ...error) error {
	r.Helper()
	_, err := run.Call(r.p, r.at(key), text)
	is(r, err, with...)
	return err
}

func (r *rig) has(key, want string) {
	r.Helper()
	got, err := read.Call(r.p, r.at(key), struct{}{})
	ok(r, err)
	looptest.Equal(r, got, want)
}

// stored is has that wakes no server.
func (r *rig) stored(key string, lines ...string) {
	r.Helper()
	synctest.Wait()
	got, err := r.State(r.p, notes.ID(key))
	ok(r, err)
	if want := `{"Lines":["` + strings.Join(lines, `","`) + `"]}`; lines != nil {
		looptest.Equal(r, string(got), want)
	} else {
		looptest.Equal(r, string(got), "null")
	}
}

func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) logged(text string) (n int) {
	for _, line := range looptest.Log(r.p.Loop()) {
		if strings.Contains(line, text) {
			n++
		}
	}
	return n
}

func (r *rig) parked() []durable.Task {
	r.Helper()
	all, err := r.Parked(r.p, notes, nil, 100)
	ok(r, err)
	return all
}

// pending reports whether f still has no answer when all else is at rest.
func pending[T any](r *rig, f svr.Future[T]) bool {
	ctx, cancel := context.WithTimeout(r.p, time.Millisecond)
	defer cancel()
	_, err := f.Wait(ctx)
	return errors.Is(err, xtc.ErrTimeout)
}

func result[T any](r *rig, f svr.Future[T]) T {
	r.Helper()
	v, err := f.Wait(r.p)
	ok(r, err)
	return v
}

func sending(to string, texts ...string) script {
	return func(ctx context.Context, _ *book) (err error) {
		for _, text := range texts {
			err = errors.Join(err, durable.Send(ctx, run, notes.ID(to), text))
		}
		return err
	}
}

func setting(name string, after time.Duration, text string) script {
	return func(ctx context.Context, _ *book) error {
		return durable.SetTimer(ctx, name, time.Now().Add(after), run, text)
	}
}

func failing(context.Context, *book) error { return errTest }

func all(scripts ...script) script {
	return func(ctx context.Context, b *book) (err error) {
		for _, s := range scripts {
			err = errors.Join(err, s(ctx, b))
		}
		return err
	}
}

func just(f func(context.Context)) script {
	return func(ctx context.Context, _ *book) error {
		f(ctx)
		return nil
	}
}
