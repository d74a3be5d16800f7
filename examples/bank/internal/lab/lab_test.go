package lab

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/internal/looptest"
)

var ok = looptest.OK

const patience = 2 * time.Minute

// A lab is nodes in OS processes, under the calls of clients that record what they see.
type lab struct {
	*testing.T
	env    []string
	nodes  []atomic.Pointer[process]
	log    *os.File
	client http.Client
	keys   []string

	history           ledger.History
	answered, repeats atomic.Int64
	stopClients       func()

	// A client with no request IDs cannot repeat a request, so it keeps away from the victim.
	victimMu sync.RWMutex
	victim   int
}

type process struct {
	cmd   *exec.Cmd
	input io.Closer
	addr  string
}

func newLab(t *testing.T, nodes int, env ...string) *lab {
	l := &lab{T: t, env: env, nodes: make([]atomic.Pointer[process], nodes), keys: ledger.Keys(24)}
	l.client.Transport = &http.Transport{MaxIdleConnsPerHost: 64}
	l.log = must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() {
		for i := range l.nodes {
			if l.nodes[i].Load() != nil {
				l.kill(i)
			}
		}
		if text := must(os.ReadFile(l.log.Name())); t.Failed() || bytes.Contains(text, []byte("DATA RACE")) {
			t.Errorf("the end of the nodes' log:\n%s", text[max(0, len(text)-6000):])
		}
		ok(t, l.log.Close())
	})
	for i := range nodes {
		l.start(i)
	}
	return l
}

func (l *lab) start(i int) {
	p := &process{cmd: exec.Command(must(os.Executable()))}
	p.cmd.Env, p.cmd.Stderr, p.input = append(os.Environ(), l.env...), l.log, must(p.cmd.StdinPipe())
	output := must(p.cmd.StdoutPipe())
	ok(l, p.cmd.Start())
	_, err := fmt.Fscanln(output, &p.addr)
	l.nodes[i].Store(p)
	ok(l, err)
}

func (l *lab) kill(i int) {
	p := l.nodes[i].Load()
	_ = p.cmd.Process.Kill() // it may have exited
	_ = p.cmd.Wait()
}

// leave stops a node in order.
func (l *lab) leave(i int) {
	p := l.nodes[i].Load()
	ok(l, errors.Join(p.input.Close(), p.cmd.Wait()))
}

func (l *lab) setVictim(i int) {
	l.victimMu.Lock()
	defer l.victimMu.Unlock()
	l.victim = i
}

// progress waits for n more answers.
func (l *lab) progress(n int) {
	l.Helper()
	goal := l.answered.Load() + int64(n)
	l.until("answers", func() bool { return l.answered.Load() >= goal })
}

func (l *lab) until(what string, done func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if l.Failed() || time.Now().After(deadline) {
			l.Fatal("gave up waiting for", what)
		}
	}
}

func (l *lab) ask(node int, q question, timeout time.Duration) (a answer, err error) {
	ctx, cancel := context.WithTimeout(l.Context(), timeout)
	defer cancel()
	url := "http://" + l.nodes[node].Load().addr
	resp, err := l.client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(must(json.Marshal(q))))))
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	return a, json.NewDecoder(resp.Body).Decode(&a)
}

// askAnyone repeats q until some node answers it.
func (l *lab) askAnyone(r *rand.Rand, q question) (answer, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		a, err := l.ask(r.IntN(len(l.nodes)), q, time.Second)
		if err == nil || time.Now().After(deadline) || l.Context().Err() != nil {
			return a, err
		}
		l.repeats.Add(1)
	}
}

func (l *lab) askOnce(r *rand.Rand, q question) (answer, error) {
	l.victimMu.RLock()
	defer l.victimMu.RUnlock()
	return l.ask((l.victim+1+r.IntN(len(l.nodes)-1))%len(l.nodes), q, patience)
}

// startClients starts some that use request IDs, and some that leave it all to the library.
func (l *lab) startClients(withIDs, without int) {
	var stop atomic.Bool
	var wg sync.WaitGroup
	l.stopClients = func() {
		stop.Store(true)
		wg.Wait()
	}
	l.Cleanup(l.stopClients)
	for c := range withIDs + without {
		r := rand.New(rand.NewPCG(uint64(c), 1))
		wg.Go(func() {
			for n := 0; !stop.Load(); n++ {
				var q question
				q.Key, q.Op = ledger.Random(r, l.keys, 500*time.Millisecond)
				ask := l.askOnce
				if c < withIDs {
					if ask = l.askAnyone; q.Op.Verb != ledger.Read {
						q.ID = fmt.Sprint(c, "-", n)
					}
				}
				if err := l.history.Do(q.Key, q.Op, func() (int, error) {
					a, err := ask(r, q)
					return a.Ops, cmp.Or(err, a.err())
				}); err != nil {
					l.Error(err)
					return
				}
				l.answered.Add(1)
			}
		})
	}
}

func (a answer) err() error {
	switch {
	case a.Botched:
		return ledger.ErrBotched
	case a.Failure != "":
		return errors.New(a.Failure)
	}
	return nil
}

// judge stops the clients, and checks the books and the history.
func (l *lab) judge() {
	l.stopClients()
	a, err := l.ask(0, question{Audit: l.keys}, patience)
	ok(l, cmp.Or(err, a.err()))
	ok(l, l.history.Check(a.Accounts))
	events := l.history.Events()
	if result := linearizable(events); result != porcupine.Ok {
		l.Errorf("whether the history is linearizable: %v", result)
	}
	credits, timers := 0, 0
	for _, account := range a.Accounts {
		timers += account.Fired
		for _, n := range account.Got {
			credits += n
		}
	}
	l.Logf("%d answers, %d attempts repeated by clients, %d credits, %d timers", len(events), l.repeats.Load(), credits, timers)
}

// linearizable takes each account for a counter.
func linearizable(events []ledger.Event) porcupine.CheckResult {
	model := porcupine.Model{
		Init: func() any { return 0 },
		Step: func(state, changes, answer any) (bool, any) {
			if changes.(bool) {
				state = state.(int) + 1
			}
			return state == answer, state
		},
	}
	byKey := map[string][]porcupine.Operation{}
	for _, e := range events {
		byKey[e.Key] = append(byKey[e.Key], porcupine.Operation{Input: e.Changes, Output: e.Ops, Call: e.Call, Return: e.Return})
	}
	for _, ops := range byKey {
		if result := porcupine.CheckOperationsTimeout(model, ops, patience); result != porcupine.Ok {
			return result
		}
	}
	return porcupine.Ok
}

func TestStaleReadIsNotLinearizable(t *testing.T) {
	events := []ledger.Event{{Changes: true, Ops: 1, Call: 1, Return: 3}, {Ops: 0, Call: 2, Return: 5}}
	looptest.Equal(t, linearizable(events), porcupine.Ok)
	looptest.Equal(t, linearizable(append(slices.Clone(events), ledger.Event{Ops: 0, Call: 4, Return: 6})), porcupine.Illegal)
}
