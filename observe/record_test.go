package observe_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

type traceEvent struct {
	Name, Cat, Ph, ID string
	TS, Dur           float64
	TID               int
	Args              map[string]string
}

func traceOf(t *testing.T, l *xtc.Loop) []traceEvent {
	t.Helper()
	var text bytes.Buffer
	var trace struct{ TraceEvents []traceEvent }
	lt.OK(t, errors.Join(observe.WriteTrace(&text, l), json.Unmarshal(text.Bytes(), &trace)))
	lt.Equal(t, strings.Contains(text.String(), "secret"), false)
	lt.OK(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "trace.json"), text.Bytes(), 0o600))
	return trace.TraceEvents
}

// arrows returns the slices at the two ends of each, and checks what a viewer requires.
func arrows(t *testing.T, events []traceEvent) (all [][2]traceEvent) {
	t.Helper()
	last, ends := map[int]traceEvent{}, map[string][2]traceEvent{}
	for _, e := range events {
		switch on := last[e.TID]; e.Ph {
		case "X":
			if last[e.TID] = e; e.TS < on.TS+on.Dur {
				t.Fatalf("%v overlaps %v", e, on)
			}
		case "s", "f":
			if e.TS < on.TS || e.TS > on.TS+on.Dur {
				t.Fatalf("%v is outside %v", e, on)
			}
			pair := ends[e.ID]
			pair[strings.Index("sf", e.Ph)] = on
			ends[e.ID] = pair
		}
	}
	for _, pair := range ends {
		if all = append(all, pair); pair[0].Ph == "" || pair[1].Ph == "" {
			t.Fatalf("half an arrow: %v", pair)
		}
	}
	return all
}

func actions(d details) string {
	var all []string
	for _, e := range slices.Backward(d.History) {
		all = append(all, e.Action)
	}
	return strings.Join(all, "; ")
}

func TestRecorderHasEachKindOfEvent(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Is(t, observe.WriteTrace(new(bytes.Buffer), p.Loop()), xtc.ErrInvalid)
		lt.Is(t, observe.StartRecording(p.Loop(), &observe.RecordOptions{Events: -1}), xtc.ErrInvalid)
		lt.OK(t, observe.StartRecording(p.Loop(), nil))
		db, full := lt.Start(t, p, sleeper, proc.WithName("db")), lt.Start(t, p, deaf, proc.WithMailboxCap(1))
		root := lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "w", Spec: obey}}})
		w := holder(t, p, "w")
		lt.OK(t, p.SendValue(w, func(q *proc.Proc) error {
			_, _ = q.Send(full, []byte("secret")), q.SendValue(full, "secret")
			_, _ = nap.Call(q, db, time.Second)
			q.Loop().Mark(q, "halfway")
			q.After(time.Second, fail)
			return nap.Cast(q, db, 0)
		}))
		time.Sleep(3 * time.Second)

		lt.Equal(t, actions(detailsOf(t, h, w)), `started; receive func(*proc.Proc) error; send 6 bytes; send string; refused (full); call "nap"; `+
			`return of "nap" (ok, 1s); halfway; cast "nap"; timer func(*proc.Proc) error; exit: boom`)
		lt.Equal(t, actions(detailsOf(t, h, db)), `started; serve "nap"; serve "nap"`)
		lt.Equal(t, actions(detailsOf(t, h, root)), `started; receive proc.Down; restart 1 of "w"`)
		lt.Equal(t, len(arrows(t, traceOf(t, p.Loop()))), 3)
		for _, report := range []string{lt.Log(p.Loop())[0], get(h, "/overview.json").Body.String()} {
			lt.Equal(t, strings.Contains(report, `-2s call \"nap\" to \"db\"`) && !strings.Contains(report, "secret"), true)
		}

		observe.StopRecording(p.Loop())
		_, err := nap.Call(p, db, 0)
		lt.OK(t, err)
		lt.Equal(t, len(detailsOf(t, h, db).History), 3)
	})
}

func TestACallThatWaitsForARestartIsFollowed(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{MinBackoff: time.Minute, Children: []sup.Child{{Name: "db", Spec: sleeper}}})
		holder(t, p, "db").Kill()
		synctest.Wait()
		lt.OK(t, observe.StartRecording(p.Loop(), nil))
		changes(t, h, series{`calls_total{method="nap",outcome="ok"}`: 1, `call_duration_seconds_sum{method="nap"}`: 60}, func() {
			_, err := nap.Go(p, proc.Named(p.Loop(), "db"), 0).Wait(p)
			lt.OK(t, err)
		})
		lt.Equal(t, actions(detailsOf(t, h, p.Self())), `call "nap"; return of "nap" (ok, 1m0s)`)
		lt.Equal(t, len(arrows(t, traceOf(t, p.Loop()))), 1)
	})
}

func TestRecordingChosenProcesses(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "w", Spec: obey}}})
		byPID, late, other := lt.Start(t, p, obey), lt.Start(t, p, obey, proc.WithName("early")), lt.Start(t, p, obey, proc.WithName("other"))
		lt.OK(t, observe.StartRecording(p.Loop(), &observe.RecordOptions{Names: []string{"w", "late"}, PIDs: []proc.PID{byPID}}))
		lt.OK(t, errors.Join(p.Send(late, nil), holder(t, p, "w").SendValue(fail)))
		synctest.Wait()
		lt.OK(t, proc.Register(p.Loop(), "late", late))
		for pid, want := range map[proc.PID]string{byPID: "receive 1 bytes", late: "receive 1 bytes", other: "", holder(t, p, "w"): "started; receive 1 bytes"} {
			lt.OK(t, p.Send(pid, []byte{1}))
			synctest.Wait()
			lt.Equal(t, actions(detailsOf(t, h, pid)), want)
		}
		lt.Equal(t, actions(detailsOf(t, h, p.Self())), "send 1 bytes; send 1 bytes; send 1 bytes")
	})
}

// Each message has a size of its own, and they are received out of order while the ring turns over.
func TestArrowsJoinEachSendToItsReceive(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		const n, batch = 3000, 10
		lt.OK(t, observe.StartRecording(p.Loop(), &observe.RecordOptions{Events: 2000}))
		receiver := lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
			for i := range n {
				want := i/batch*batch + batch - 1 - i%batch
				m, err := q.RecvMatch(q, func(m proc.Msg) bool { return len(m.Bytes()) == want })
				if m.Release(); err != nil {
					return err
				}
			}
			return nil
		}))
		for i := range n {
			lt.OK(t, p.Send(receiver, make([]byte, i)))
		}
		lt.OK(t, receiver.Wait(p))
		events := traceOf(t, p.Loop())
		all := arrows(t, events)
		lt.Equal(t, len(all) > 100 && len(events) <= 2*2048+3, true)
		for _, ends := range all {
			lt.Equal(t, strings.Replace(ends[0].Name, "send", "receive", 1), ends[1].Name)
			lt.Equal(t, ends[0].TS < ends[1].TS, true)
		}
	})
}

func TestACallKeepsItsIDAcrossNodes(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		relay, there := lt.New(t), lt.New(t) // the relay records nothing
		lt.OK(t, errors.Join(observe.StartRecording(p.Loop(), nil), observe.StartRecording(there, nil)))
		for _, ago := range []time.Duration{40 * 24 * time.Hour, 3 * 24 * time.Hour} { // only one node remembers earlier days
			p.Loop().Mark(p, "earlier")
			time.Sleep(ago)
		}
		server := connect(t, p.Loop(), relay, there)(lt.Start(t, p, sleeper, proc.WithLoop(there)))
		for range 3 {
			_, err := nap.Call(p, server, time.Second)
			lt.OK(t, err)
		}
		ids, here := map[string]bool{}, traceOf(t, p.Loop())
		for _, ends := range arrows(t, slices.Concat(here, traceOf(t, there))) {
			lt.Equal(t, slices.ContainsFunc(here, func(e traceEvent) bool { return e.TID == ends[0].TID }), true)
			lt.Equal(t, fmt.Sprint(ends[0].Name, ends[1].Name), `call "nap"serve "nap"`)
			lt.Equal(t, ends[0].Args["call"], ends[1].Args["call"])
			lt.Equal(t, math.Abs(ends[1].TS-ends[0].TS) < 1, true)
			ids[ends[0].Args["call"]] = true
		}
		lt.Equal(t, len(ids), 3)
	})
}
