package observe_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var update = flag.Bool("update", false, "rewrite the golden sample, and the manual's screenshot")

func serial(pid proc.PID) string {
	_, rest, _ := strings.Cut(pid.String(), ".")
	return strings.TrimSuffix(rest, ">")
}

type branch struct {
	Name, Reason string
	Troubled     bool
	More         int
	Children     []branch
}

type census struct {
	Total, Matched     int
	Rows               []struct{ Name, PID string }
	Tree               []branch
	OmittedSupervisors int
}

func TestGoldenSample(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "db", Spec: sleeper}, {Name: hostile, Spec: obey}}}, proc.WithName("root"))
		synctest.Wait() // or the call might be queued, and change the peak
		_, err := nap.Call(p, proc.Named(p.Loop(), "db"), time.Second)
		lt.OK(t, errors.Join(err, proc.SendWait(p, proc.Named(p.Loop(), hostile), proc.Msg{Value: func(*proc.Proc) error { return errBoom }})))
		synctest.Wait()
		caller, err := proc.Named(p.Loop(), hostile).Resolve(p)
		lt.OK(t, errors.Join(err, caller.SendValue(func(q *proc.Proc) error {
			_, err := nap.Call(q, proc.Named(p.Loop(), "db"), time.Second)
			return err
		})))
		synctest.Wait()
		lt.OK(t, caller.Send([]byte("a secret payload")))

		var all bytes.Buffer
		for _, target := range []string{"overview.json", "processes.json?limit=2", "process.json?id=" + serial(caller), "dump.txt"} {
			body := get(h, "/"+target).Body.Bytes()
			fmt.Fprintf(&all, "GET %s\n", target)
			if json.Indent(&all, body, "", " ") != nil {
				all.Write(body)
			}
		}
		got := all.String()
		for varies, fixed := range map[string]string{
			`(<|u003c)[0-9a-f]{4}\.`: "${1}0000.", `"loop": "\w+"`: `"loop": "0000000000000000"`,
			`(goroutine"?:?) \d+`: "$1 1", `("delay": {\s+"count":) \d+`: "$1 0", `(?m)^(<.* idle;.*); goroutine \d+$`: "$1",
		} {
			got = regexp.MustCompile(varies).ReplaceAllString(got, fixed)
		}
		if *update {
			lt.OK(t, os.WriteFile("testdata/v1.golden", []byte(got), 0o600))
		}
		want, err := os.ReadFile("testdata/v1.golden")
		lt.OK(t, err)
		lt.Equal(t, got, string(want))
	}, xtc.WithWorkers(1))
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	h, mux := observe.Handler(lt.New(t)), http.NewServeMux()
	mux.Handle("/a/b/", h)
	mux.Handle("/c/", http.StripPrefix("/c", h))
	mux.Handle("/d/", http.StripPrefix("/d/", h))
	mux.Handle("/c", http.StripPrefix("/c", h))
	for _, prefix := range []string{"/a/b/", "/c/", "/d/"} {
		for name, mediaType := range map[string]string{
			"": "text/html", "page.js": "text/javascript", "table.js": "text/javascript", "page.css": "text/css", "icon.svg": "image/svg+xml",
			"panels.json": "application/json", "metrics": "text/plain", "overview.json": "application/json", "processes.json": "application/json", "dump.txt": "text/plain",
		} {
			w := get(mux, prefix+name)
			if w.Code != http.StatusOK || w.Body.Len() == 0 || !strings.HasPrefix(w.Header().Get("Content-Type"), mediaType) ||
				!strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none';") {
				t.Errorf("%s%s: %d %v", prefix, name, w.Code, w.Header())
			}
		}
	}
	lt.Equal(t, get(mux, "/c").Header().Get("Location"), "./c/")
}

func TestBadRequests(t *testing.T) {
	h := observe.Handler(lt.New(t))
	for target, code := range map[string]int{
		"nothing": 404, "process.json?id=7": 404, "process.json?id=0": 404, "process.json": 400, "process.json?id=-1": 400,
		"trace.json": 404, "process.json?id=00000000000000ff.1": 410, "processes.json?under=x": 400, "processes.json?sort=x": 400, "processes.json?order=x": 400, "processes.json?limit=1001": 400, "processes.json?offset=-1": 400,
		"processes.json?q=" + strings.Repeat("x", 1025): 400, "processes.json?limit=0": 200, "processes.json?offset=10000": 200,
	} {
		if w := get(h, "/"+target); w.Code != code {
			t.Errorf("%.40s: %d %s", target, w.Code, w.Body)
		}
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil))
	lt.Equal(t, w.Code, http.StatusMethodNotAllowed)
}

func FuzzQuery(f *testing.F) {
	l := lt.New(f)
	h := observe.Handler(l)
	lt.Start(f, f.Context(), sup.Tree{Children: []sup.Child{{Name: hostile, Spec: obey}}}, proc.WithLoop(l))
	f.Add("sort=name&order=asc&q=%3C+idle&offset=1&limit=1&id=1&under=1&open=1")
	f.Fuzz(func(t *testing.T, query string) {
		for _, name := range []string{"/processes.json", "/process.json"} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, name, nil)
			r.URL.RawQuery = query
			if h.ServeHTTP(w, r); w.Code >= 500 || w.Code == http.StatusOK && !json.Valid(w.Body.Bytes()) {
				t.Errorf("%d %s", w.Code, w.Body)
			}
		}
	})
}

func TestTableSortsFiltersAndPages(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		const n = 120
		h, random := observe.Handler(p.Loop()), rand.New(rand.NewPCG(1, 2))
		var last proc.PID
		for _, depth := range random.Perm(n) {
			last = lt.Start(t, p, deaf, proc.WithName(fmt.Sprintf("Job-%03d", depth)))
			for range depth {
				lt.OK(t, last.Send([]byte{1}))
			}
		}
		for range 30 {
			key, order := []string{"name", "depth", "bytes", "peak"}[random.IntN(4)], []string{"asc", "desc"}[random.IntN(2)]
			offset, limit := random.IntN(n+5), 1+random.IntN(20)
			c := getJSON[census](t, h, fmt.Sprintf("/processes.json?q=jOB+func&sort=%s&order=%s&offset=%d&limit=%d", key, order, offset, limit))
			lt.Equal(t, [3]int{c.Total, c.Matched, len(c.Rows)}, [3]int{n + 1, n, max(0, min(limit, n-offset))})
			for i, row := range c.Rows {
				lt.Equal(t, row.Name, fmt.Sprintf("Job-%03d", map[string]int{"asc": offset + i, "desc": n - 1 - offset - i}[order]))
			}
		}
		c := getJSON[census](t, h, "/processes.json?q="+url.QueryEscape(last.String()))
		lt.Equal(t, c.Matched == 1 && c.Rows[0].PID == last.String(), true)
	})
}

func TestTreeAndCrashesAreBounded(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{Children: slices.Concat(
			slices.Repeat([]sup.Child{{Spec: obey}}, 30), slices.Repeat([]sup.Child{{Spec: sup.Tree{}}}, 210))})
		c := getJSON[census](t, h, "/processes.json")
		lt.Equal(t, [4]int{len(c.Tree), len(c.Tree[0].Children), c.Tree[0].More, c.OmittedSupervisors}, [4]int{1, 12 + 199, 18 + 11, 11})

		for i := range 70 {
			lt.Start(t, p, proc.Func(func(*proc.Proc) error { return errors.New(strings.Repeat("x", 5000)) }), proc.WithName(strconv.Itoa(i)))
			synctest.Wait()
		}
		lt.Start(t, p, proc.Func(explode))
		synctest.Wait()
		crashes := getJSON[struct {
			Crashes []struct{ Name, Reason, Stack string }
		}](t, h, "/overview.json").Crashes
		lt.Equal(t, len(crashes), 64)
		lt.Equal(t, strings.Contains(crashes[0].Reason, hostile) && strings.Contains(crashes[0].Stack, "observe_test.explode"), true)
		lt.Equal(t, crashes[1].Name == "69" && len(crashes[1].Reason) == 2048, true)
	}, xtc.WithWorkers(1))
}

// This one is mostly for the race detector.
func TestWatchingABusyLoop(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		server := lt.Start(t, p, sleeper)
		var busy sync.WaitGroup
		for i := range 3 {
			busy.Add(1)
			lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
				defer busy.Done()
				for range 300 {
					pid, ref, err := q.StartMonitor(proc.Init(func(*proc.Proc) (proc.Body, error) { return obey, nil }), proc.WithName(strconv.Itoa(i)))
					if err != nil {
						return err
					}
					if err := errors.Join(q.Link(pid), pid.SendValue(func(q *proc.Proc) error {
						_, err := nap.Call(q, server, time.Microsecond)
						return errors.Join(err, proc.ErrDone)
					}), pid.Wait(q)); err != nil {
						return err
					}
					q.Demonitor(ref)
				}
				return nil
			}))
		}
		h, done := observe.Handler(p.Loop()), make(chan struct{})
		go func() { busy.Wait(); close(done) }()
		for on, finished := true, false; !finished; on = !on {
			observe.SetProfileLabels(p.Loop(), on)
			if lt.OK(t, observe.StartRecording(p.Loop(), &observe.RecordOptions{Events: 512})); !on {
				lt.OK(t, observe.StartRecording(p.Loop(), &observe.RecordOptions{Events: 512, Names: []string{"1"}}))
			}
			lt.Equal(t, scrape(t, h)["processes"] >= 2, true)
			lt.Equal(t, getJSON[census](t, h, "/processes.json").Total >= 2, true)
			for _, info := range proc.List(p.Loop(), proc.PID{}, 100) {
				get(h, "/process.json?id="+serial(info.PID))
			}
			lt.OK(t, errors.Join(observe.Dump(io.Discard, p.Loop()), observe.WriteTrace(io.Discard, p.Loop())))
			select {
			case <-done:
				finished = true
			default:
			}
		}
		lt.Equal(t, len(lt.Log(p.Loop())), 0)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// The writer does what would deadlock if the walk held a lock, and removes the process
// that the walk is to go on from.
func TestDumpHoldsNoLock(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		pids := make([]proc.PID, 1000)
		for i := range pids {
			pids[i] = lt.Start(t, p, obey)
		}
		var text strings.Builder
		lt.OK(t, observe.Dump(writerFunc(func(b []byte) (int, error) {
			for _, pid := range pids[:900] {
				pid.Stop(nil)
				lt.OK(t, pid.Wait(p))
			}
			lt.Start(t, p, obey)
			return text.Write(b)
		}), p.Loop()))
		for _, pid := range pids[900:] {
			lt.Equal(t, strings.Count(text.String(), pid.String()), 1)
		}
		lt.Is(t, observe.Dump(writerFunc(func([]byte) (int, error) { return 0, errBoom }), p.Loop()), errBoom)
	})
}

func TestObservedHandlerStaysSmall(t *testing.T) {
	if testenv.Race {
		t.Skip("each process has a goroutine")
	}
	lt.Run(t, func(p *proc.Proc) {
		const n = 20_000
		h := observe.Handler(p.Loop())
		observe.SetProfileLabels(p.Loop(), true)
		before := lt.Heap()
		for range n {
			lt.Start(t, p, obey, proc.WithMailboxCap(1))
		}
		for _, info := range proc.List(p.Loop(), p.Self(), n) { // a refusal makes the mailbox as large as it gets
			for info.PID.Send(nil) == nil { //nolint:revive // until it is full
			}
		}
		eventually(t, "the mail", func() bool { return scrape(t, h)["mailbox_messages"] == 0 })
		if each := (lt.Heap() - before) / n; each > 256 {
			t.Errorf("%d bytes each", each)
		}
	}, xtc.WithWorkers(1))
}

// A goroutine profile shows the labels without waiting for a sample.
func TestProfileLabels(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		labelled := func(want string) bool {
			var text strings.Builder
			lt.OK(t, pprof.Lookup("goroutine").WriteTo(&text, 1))
			for stack := range strings.SplitSeq(text.String(), "\n\n") {
				if strings.Contains(stack, "(*Proc).Sleep") {
					return strings.Contains(stack, "# labels: "+want) || want == "" && !strings.Contains(stack, "# labels")
				}
			}
			return false
		}
		check := func(pid proc.PID, want string) {
			t.Helper()
			eventually(t, "labels "+want, func() bool { return labelled(want) })
			pid.Kill()
			lt.OK(t, pid.Wait(p))
		}
		doze := func(q *proc.Proc) error { return q.Sleep(time.Hour) }
		observe.SetProfileLabels(p.Loop(), true)
		db := lt.Start(t, p, sleeper, proc.WithName("db"))
		lt.OK(t, nap.Cast(p, db, time.Hour))
		check(db, `{"method":"nap", "process":"db"}`)
		check(lt.Start(t, p, proc.Func(doze), proc.WithName("f")), `{"process":"f"}`)
		for _, want := range []string{`{"process":"(unnamed)"}`, ""} {
			observe.SetProfileLabels(p.Loop(), want != "")
			pid := lt.Start(t, p, obey)
			lt.OK(t, pid.SendValue(doze))
			check(pid, want)
		}
	})
}

// A profile has a label's text only if some sample carries it.
func TestACPUProfileHasTheLabels(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		observe.SetProfileLabels(p.Loop(), true)
		burn := svr.NewMethod[time.Duration, int]("the-method")
		pid := lt.Start(t, p, svr.Def[int]{
			Init: func(*proc.Proc) (int, error) { return 0, nil },
			Routes: []svr.Route[int]{svr.Handle(burn, func(n int, _ context.Context, d time.Duration) (int, error) {
				for start := time.Now(); time.Since(start) < d; {
					n++
				}
				return n, nil
			})},
		}, proc.WithName("the-process"))
		eventually(t, "a labelled sample", func() bool {
			var profile bytes.Buffer
			if err := pprof.StartCPUProfile(&profile); err != nil {
				t.Skip(err) // the test itself is being profiled
			}
			_, err := burn.Call(p, pid, 50*time.Millisecond)
			pprof.StopCPUProfile()
			unzipped, err2 := gzip.NewReader(&profile)
			lt.OK(t, errors.Join(err, err2))
			data, err := io.ReadAll(unzipped)
			lt.OK(t, err)
			return bytes.Contains(data, []byte("the-process")) && bytes.Contains(data, []byte("the-method"))
		})
	})
}

// BenchmarkMillion is the time of a request to a loop with a million idle processes.
func BenchmarkMillion(b *testing.B) {
	l := lt.New(b)
	h := observe.Handler(l)
	var last proc.PID
	for range 1_000_000 {
		last = lt.Start(b, b.Context(), obey, proc.WithLoop(l))
	}
	for _, target := range []string{"overview.json", "metrics", "processes.json", "processes.json?sort=id", "process.json?id=" + serial(last)} {
		b.Run(target, func(b *testing.B) {
			for b.Loop() {
				lt.Equal(b, get(h, "/"+target).Code, http.StatusOK)
			}
		})
	}
}
