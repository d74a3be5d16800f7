package observe_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/aio"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

type series = map[string]float64

// changes checks by how much f changes each of some series.
func changes(t *testing.T, h http.Handler, want series, f func()) {
	t.Helper()
	before := scrape(t, h)
	f()
	after := scrape(t, h)
	for name, delta := range want {
		if got, ok := after[name]; !ok || got-before[name] != delta {
			t.Errorf("%s went from %v to %v (present: %v), want a change of %v", name, before[name], got, ok, delta)
		}
	}
}

func TestMailIsCountedExactly(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		for _, spec := range []proc.Spec{obey, proc.Func(func(q *proc.Proc) error {
			for m, err := q.Recv(); err == nil; m, err = q.Recv() {
				m.Release()
			}
			return nil
		})} {
			changes(t, h, series{
				"processes": 1, "spawns_total": 1, "messages_total": 303,
				`message_bytes_total{transfer="copied"}`: 1010, `message_bytes_total{transfer="moved"}`: 101 * 1024,
				`pool_block_bytes_total{op="take"}`: 101 * 1024, `pool_block_bytes_total{op="return"}`: 101 * 1024,
			}, func() {
				pid := lt.Start(t, p, spec)
				for range 101 {
					lt.OK(t, errors.Join(p.Send(pid, make([]byte, 10)), p.SendOwned(pid, xtc.Alloc(1024)), p.SendValue(pid, 1)))
				}
				synctest.Wait()
			})
		}
		pid := lt.Start(t, p, deaf, proc.WithMailboxCap(4), proc.WithMailboxBytes(40))
		changes(t, h, series{
			"mailbox_messages": 2, "mailbox_bytes": 30, "mailbox_max_depth": 2, "mailbox_max_fill_ratio": 0.75, `refusals_total{reason="full"}`: 1,
		}, func() {
			lt.OK(t, errors.Join(p.Send(pid, make([]byte, 15)), p.Send(pid, make([]byte, 15))))
			lt.Is(t, p.Send(pid, make([]byte, 15)), xtc.ErrFull)
		})
		changes(t, h, series{"mailbox_messages": -2, "dropped_messages_total": 2, `refusals_total{reason="gone"}`: 1}, func() {
			pid.Stop(nil)
			synctest.Wait()
			lt.Is(t, p.Send(pid, nil), xtc.ErrNoProc)
		})
	})
}

func TestMailFromAnotherNodeCountsAsDepth(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		near, err := node.New(p.Loop(), node.Config{})
		far, err2 := node.New(lt.New(t), node.Config{})
		lt.OK(t, errors.Join(err, err2))
		a, b := net.Pipe()
		go far.Accept(p, xnet.Wrap(b)) //nolint:errcheck // Connect would fail too
		_, err = near.Connect(p, xnet.Wrap(a))
		lt.OK(t, err)
		synctest.Wait()

		resume := make(chan struct{})
		pid := lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
			for range resume {
				m, _ := q.Recv()
				m.Release()
			}
			return nil
		}), proc.WithMailboxCap(8))
		defer close(resume)
		changes(t, h, series{"mailbox_messages": 4, "mailbox_bytes": 40, "mailbox_max_depth": 4, "mailbox_max_fill_ratio": 0.5}, func() {
			lt.OK(t, p.Send(pid, make([]byte, 10)))
			for range 3 {
				lt.OK(t, p.Send(far.Import(near.Export(pid)), make([]byte, 10)))
			}
			synctest.Wait()
		})
		for target, want := range map[string]string{
			"/process.json?id=" + serial(pid): `"depth":4`, "/processes.json": `"depth":4`, "/dump.txt": "depth 4 (40 B)",
		} {
			lt.Equal(t, strings.Contains(get(h, target).Body.String(), want), true)
		}
		changes(t, h, series{"mailbox_messages": -2, "mailbox_bytes": -20}, func() {
			resume <- struct{}{}
			resume <- struct{}{}
			synctest.Wait()
		})
	})
}

func TestExitsAndRestartsAreCounted(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{MaxRestarts: 9, Children: []sup.Child{{Name: "w", Spec: obey}}})
		for kind, end := range map[string]func(*proc.Proc) error{
			"normal": func(*proc.Proc) error { return proc.ErrDone }, "error": func(*proc.Proc) error { return errBoom }, "panic": explode,
			"shutdown": func(q *proc.Proc) error { q.Self().Stop(nil); return nil }, "killed": func(q *proc.Proc) error { q.Self().Kill(); return nil },
		} {
			changes(t, h, series{`exits_total{kind="` + kind + `"}`: 1, "restarts_total": 1, "spawns_total": 1, "processes": 0}, func() {
				lt.OK(t, proc.SendWait(p, proc.Named(p.Loop(), "w"), proc.Msg{Value: end}))
				synctest.Wait()
			})
		}
	})
}

func TestCallsAreTimedByMethod(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h, pid := observe.Handler(p.Loop()), lt.Start(t, p, sleeper)
		changes(t, h, series{
			`call_duration_seconds_count{method="nap"}`: 2, `call_duration_seconds_sum{method="nap"}`: 2.5,
			`call_duration_seconds_bucket{method="nap",le="0.262144"}`: 0, `call_duration_seconds_bucket{method="nap",le="1.048576"}`: 1,
		}, func() {
			_, err := nap.Call(p, pid, time.Second/2)
			lt.OK(t, err)
			_, err = nap.Go(p, pid, 2*time.Second).Wait(p)
			lt.OK(t, errors.Join(err, nap.Cast(p, pid, 0)))
		})
	})
}

// The bounds are over six standard deviations wide.
func TestSamplesEstimateTheCount(t *testing.T) {
	if testenv.Race {
		t.Skip("it takes many calls")
	}
	lt.Run(t, func(p *proc.Proc) {
		const calls = 100_000
		h, pid, done := observe.Handler(p.Loop()), lt.Start(t, p, sleeper), make(chan error, 1)
		lt.OK(t, lt.Start(t, p, obey).SendValue(func(q *proc.Proc) (err error) {
			for i := 0; i < calls && err == nil; i++ {
				_, err = nap.Go(q, pid, 0).Wait(q) // a Call would lend its core, and so queue nothing
			}
			done <- err
			return nil
		}))
		lt.OK(t, <-done)
		got := scrape(t, h)
		for _, name := range []string{`call_duration_seconds_count{method="nap"}`, "run_queue_delay_seconds_count"} {
			if n := got[name]; n < calls/2 || n > calls*3/2 {
				t.Errorf("%s is %v after %d calls", name, n, calls)
			}
		}
		lt.Equal(t, got["handovers_total"] > 0 && got["run_queue_delay_seconds_sum"] > 0, true)
	})
}

func TestSeriesAreBounded(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		few := len(scrape(t, h))
		for i := range 500 {
			lt.OK(t, lt.Start(t, p, obey, proc.WithName(hostile+strconv.Itoa(i))).SendValue(i))
		}
		lt.Equal(t, len(scrape(t, h)), few)

		pid := lt.Start(t, p, sleeper)
		call := func(name string) {
			_, err := svr.NewMethod[int, int](name).Call(p, pid, 0)
			lt.Is(t, err, svr.ErrUnhandled)
		}
		for _, name := range []string{"\xff", strings.Repeat("x", 129), hostile} {
			time.Sleep(time.Second) // so that each is timed
			call(name)
		}
		lt.Equal(t, scrape(t, h)[`call_duration_seconds_count{method="$other"}`], 2)
		for i := range 300 {
			call(strconv.Itoa(i))
		}
		lt.Equal(t, len(scrape(t, h)), few+200*(16+7))
	})
}

func TestLoopsShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"a", "b"} {
		l := lt.New(t)
		lt.OK(t, prometheus.WrapRegistererWith(prometheus.Labels{"loop": name}, registry).Register(observe.NewCollector(l)))
		_, err := nap.Call(t.Context(), lt.Start(t, t.Context(), sleeper, proc.WithLoop(l)), 0)
		lt.OK(t, err)
	}
	families, err := registry.Gather()
	lt.OK(t, err)
	page, err := os.ReadFile("../docs/operating.md")
	lt.OK(t, err)
	for _, f := range families {
		if !strings.Contains(string(page), "`"+f.GetName()+"`") {
			t.Errorf("the manual lacks %s", f.GetName())
		}
		if f.GetName() == "xtc_call_duration_seconds" {
			lt.Equal(t, len(f.GetMetric()), 2)
		}
	}
}

func TestInputAndOutputAreCounted(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		h := observe.Handler(p.Loop())
		changes(t, h, series{
			`aio_operations_total{op="write"}`: 1, `aio_operations_total{op="read"}`: 1, `aio_operations_total{op="sync"}`: 1,
			`aio_bytes_total{op="write"}`: 5, `aio_bytes_total{op="read"}`: 3, "aio_errors_total": 0,
		}, func() {
			f, err := aio.Open(p, filepath.Join(t.TempDir(), "f"), os.O_CREATE|os.O_RDWR, 0o600)
			lt.OK(t, err)
			_, wrote := f.WriteAt(p, []byte("hello"), 0)
			_, read := f.ReadAt(p, make([]byte, 3), 0)
			lt.OK(t, errors.Join(wrote, read, f.Sync(p), f.Close()))
		})

		ca := testcert.New(t)
		l, err := xtls.Listen(p, "tcp", "127.0.0.1:0", ca.Server())
		lt.OK(t, err)
		defer l.Close()
		changes(t, h, series{
			`net_frames_total{direction="sent"}`: 2, `net_frames_total{direction="received"}`: 2,
			`net_frame_bytes_total{direction="sent"}`: 10, `net_frame_bytes_total{direction="received"}`: 10,
			`tls_handshakes_total{records="user"}`: 1,
		}, func() {
			c, err := xtls.Dial(p, "tcp", l.Addr().String(), ca.Client(), xtls.WithKernel())
			lt.OK(t, err)
			defer exchange(t, p, l, c, 7)()
			records := map[bool]string{true: "kernel", false: "fallback"}[xtls.Kernel(c).Send == nil]
			lt.Equal(t, scrape(t, h)[`tls_handshakes_total{records="`+records+`"}`] > 0, true)
		})
	})
}

// exchange sends frames of 3 and n bytes from c to l, and returns what closes both ends.
func exchange(t *testing.T, p *proc.Proc, l *xnet.Listener, c *xnet.Conn, n int) func() {
	t.Helper()
	peer, err := l.Accept(p)
	lt.OK(t, errors.Join(err, c.SendFrame(p, []byte("abc")), c.SendFrameOwned(p, xtc.Alloc(n))))
	for range 2 {
		frame, err := peer.RecvFrame(p)
		lt.OK(t, err)
		frame.Release()
	}
	return func() { _, _ = c.Close(), peer.Close() }
}

func TestZeroCopyIsCounted(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		h := observe.Handler(p.Loop())
		before := scrape(t, h)
		l, err := xnet.Listen(p, "tcp", "127.0.0.1:0")
		lt.OK(t, err)
		defer l.Close()
		c, err := xnet.Dial(p, "tcp", l.Addr().String(), xnet.WithZeroCopy(1024))
		lt.OK(t, err)
		defer exchange(t, p, l, c, 4096)()
		if c.ZeroCopy().Sent == 0 {
			t.Skip(c.ZeroCopy().Fallback)
		}
		eventually(t, "the completion", func() bool { return c.ZeroCopy().Copied > 0 }) // as always on loopback
		after := scrape(t, h)
		for _, name := range []string{"zerocopy_completions_total", `zerocopy_fallbacks_total{reason="kernel_copied"}`} {
			lt.Equal(t, after[name]-before[name], float64(c.ZeroCopy().Copied))
		}
	})
}

func TestChildOSProcessIsSeen(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		h := observe.Handler(p.Loop())
		changes(t, h, series{"node_links": 1, "node_links_opened_total": 1, `call_duration_seconds_count{method="nap"}`: 1}, func() {
			pid := lt.Start(t, p, child.Spec(struct{}{}, xproc.Config{}), proc.WithName("far"))
			_, err := nap.Call(p, pid, 0)
			lt.OK(t, err)
			info, _ := pid.Info()
			lt.Equal(t, info.Kind, "remote")
			lt.Equal(t, get(h, "/process.json?id="+serial(pid)).Code, http.StatusOK)
		})
	})
}

func TestPromtoolAcceptsMetricsAndRules(t *testing.T) {
	t.Parallel()
	check := outside(t, "promtool", "check", "metrics")
	l := lt.New(t)
	h, odd := observe.Handler(l), svr.NewMethod[time.Duration, int](hostile)
	_, err := odd.Call(t.Context(), lt.Start(t, t.Context(), serving(odd), proc.WithLoop(l)), 0)
	lt.OK(t, err)
	metrics := get(h, "/metrics").Body.String()
	check.Stdin = strings.NewReader(metrics)
	if out, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	if out, err := outside(t, "promtool", "test", "rules", "testdata/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	rules, err := os.ReadFile("alerts.yml")
	lt.OK(t, err)
	cases, err := os.ReadFile("testdata/alerts_test.yml")
	lt.OK(t, err)
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(cases), rule[1]+" fires") || !strings.Contains(string(cases), rule[1]+" is quiet") {
			t.Errorf("%s lacks a case", rule[1])
		}
	}
	for _, name := range regexp.MustCompile(`xtc_\w+({\w+="[^"]*"})?`).FindAllString(string(rules), -1) {
		if !strings.Contains(metrics, "\n"+name) {
			t.Errorf("a rule uses %s, which does not exist", name)
		}
	}
}

func TestPrometheusScrapes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	cmd := outside(t, "prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", "127.0.0.1:0")
	l := lt.New(t)
	target := httptest.NewServer(observe.Handler(l))
	defer target.Close()
	for range 42 {
		lt.Start(t, t.Context(), obey, proc.WithLoop(l))
	}
	lt.OK(t, os.WriteFile(config, fmt.Appendf(nil,
		"scrape_configs: [{job_name: xtc, scrape_interval: 1s, metrics_path: /debug/metrics, static_configs: [{targets: [%q]}]}]",
		target.Listener.Addr()), 0o600))
	url := launch(t, cmd, `Listening on.* address=127.0.0.1:(\d+)`)
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	eventually(t, "a scrape", func() bool {
		return fetch(http.MethodGet, url+"/api/v1/query?query=xtc_processes", "", &answer) == nil && len(answer.Data.Result) > 0
	})
	lt.Equal(t, answer.Data.Result[0].Value[1], any("42"))
}
