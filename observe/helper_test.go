package observe_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/browsertest"
	lt "github.com/goxtc/goxtc/internal/looptest"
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

var (
	eventually = browsertest.Eventually
	outside    = browsertest.Outside
	launch     = browsertest.Launch
	fetch      = browsertest.Fetch
)
