package observe_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
)

var child = xproc.NewEntry("child", func(struct{}) proc.Spec { return sleeper })

func TestMain(m *testing.M) {
	xproc.Main(child)
	goleak.VerifyTestMain(m)
}

// hostile is a name or reason that would break out of a page, a dump or a metric.
const hostile = "<img src=x onerror=alert(1)>\"'\n# x"

var (
	errBoom = errors.New("boom")
	nap     = svr.NewMethod[time.Duration, int]("nap")
	sleeper = serving(nap)

	// obey runs each function that it is sent.
	obey = proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		m.Release()
		if f, ok := m.Value.(func(*proc.Proc) error); ok {
			return f(p)
		}
		return nil
	})

	// deaf never receives.
	deaf = proc.Func(func(p *proc.Proc) error {
		<-p.Done()
		return nil
	})
)

func serving(methods ...*svr.Method[time.Duration, int]) svr.Def[*proc.Proc] {
	def := svr.Def[*proc.Proc]{Init: func(p *proc.Proc) (*proc.Proc, error) { return p, nil }}
	for _, m := range methods {
		def.Routes = append(def.Routes, svr.Handle(m, func(p *proc.Proc, _ context.Context, d time.Duration) (int, error) {
			if d == 0 {
				return 0, nil
			}
			return 0, p.Sleep(d)
		}))
	}
	return def
}

func explode(*proc.Proc) error { panic(hostile) }

func get(h http.Handler, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(context.Background(), http.MethodGet, target, nil))
	return w
}

func getJSON[T any](tb testing.TB, h http.Handler, target string) (v T) {
	tb.Helper()
	w := get(h, target)
	lt.Equal(tb, w.Code, http.StatusOK)
	lt.OK(tb, json.Unmarshal(w.Body.Bytes(), &v))
	return v
}

// scrape returns each series by its name and labels.
func scrape(tb testing.TB, h http.Handler) map[string]float64 {
	tb.Helper()
	w, all := get(h, "/metrics"), map[string]float64{}
	lt.Equal(tb, w.Code, http.StatusOK)
	for line := range strings.Lines(w.Body.String()) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			v, err := strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			lt.OK(tb, err)
			all[strings.TrimPrefix(line[:i], "xtc_")] = v
		}
	}
	return all
}

func eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	for end := time.Now().Add(lt.Patience); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// outside returns a command for another program. Those tests run side by side, and
// not a second time for the race detector.
func outside(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	if testenv.Race {
		t.Skip("outside programs run in the plain build")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*lt.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, testenv.Need(t, program), args...)
}

// launch starts a server, and returns the URL of the loopback port that it announces.
func launch(t *testing.T, cmd *exec.Cmd, announcement string) string {
	t.Helper()
	r, w, err := os.Pipe()
	lt.OK(t, err)
	cmd.Stdout, cmd.Stderr = w, w
	lt.OK(t, errors.Join(cmd.Start(), w.Close()))
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		r.Close()
	})
	lines, pattern, said := bufio.NewScanner(r), regexp.MustCompile(announcement), ""
	for lines.Scan() {
		if m := pattern.FindStringSubmatch(lines.Text()); m != nil {
			go func() {
				for lines.Scan() { //nolint:revive // a full pipe would stop it
				}
			}()
			return "http://127.0.0.1:" + m[1]
		}
		said += lines.Text() + "\n"
	}
	t.Fatalf("%s ended after:\n%s", cmd.Path, said)
	return ""
}

// fetch makes a request and decodes the answer into v.
func fetch(method, url, body string, v any) error {
	ctx, cancel := context.WithTimeout(context.Background(), lt.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(v)
}
