package observe_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A browser is a headless Chromium, driven by WebDriver.
type browser struct {
	t   *testing.T
	url string
}

type object = map[string]any

func newBrowser(t *testing.T) *browser {
	t.Helper()
	driver := outside(t, "chromedriver", "--port=0")
	chromium := testenv.Need(t, "chromium")
	t.Parallel()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1440,1040",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to run as root otherwise
	}
	b := &browser{t, launch(t, driver, `successfully on port (\d+)`)}
	b.url += "/session/" + do[struct{ SessionID string }](b, "/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": args}, "goog:loggingPrefs": object{"browser": "WARNING"},
	}}}).SessionID
	t.Cleanup(func() { lt.OK(t, fetch(http.MethodDelete, b.url, "", new(any))) })
	return b
}

// do is a POST of body, or a GET if that is nil.
func do[T any](b *browser, path string, body object) (v T) {
	b.t.Helper()
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body)
	}
	var answer struct{ Value json.RawMessage }
	lt.OK(b.t, fetch(method, b.url+path, string(text), &answer))
	var failure struct{ Error, Message string }
	if json.Unmarshal(answer.Value, &failure) == nil && failure.Error != "" {
		b.t.Fatalf("%s %s: %s", path, text, failure.Message)
	}
	lt.OK(b.t, json.Unmarshal(answer.Value, &v))
	return v
}

func (b *browser) eval(expression string) string {
	b.t.Helper()
	return do[string](b, "/execute/sync", object{"args": []any{}, "script": "const $ = (s) => document.querySelector(s); return String(" + expression + ")"})
}

// shows waits until an element has some text.
func (b *browser) shows(selector, text string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool {
		return strings.Contains(b.eval(fmt.Sprintf("$(%q)?.textContent", selector)), text)
	})
}

func (b *browser) act(selector, action string, body object) {
	b.t.Helper()
	for _, id := range do[map[string]string](b, "/element", object{"using": "css selector", "value": selector}) {
		do[any](b, "/element/"+id+"/"+action, body)
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.act(selector, "click", object{})
}

// shop runs a small service with some trouble in it, and opens its page.
func shop(b *browser) (*httptest.Server, proc.PID) {
	t := b.t
	l := lt.New(t)
	mux := http.NewServeMux()
	mux.Handle("/debug/xtc/", observe.Handler(l))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	method := svr.NewMethod[time.Duration, int]
	place, reserve, charge := method("orders.place"), method("stock.reserve"), method("payments.charge")
	client := func(m *svr.Method[time.Duration, int], to string, takes time.Duration) proc.Func {
		return func(p *proc.Proc) error {
			for p.Sleep(rand.N(20*time.Millisecond)) == nil {
				_, _ = m.Call(p, proc.Named(p.Loop(), to), takes)
			}
			return nil
		}
	}
	root := lt.Start(t, t.Context(), sup.Tree{MaxRestarts: 100, Children: []sup.Child{
		{Name: "orders", Spec: serving(place)},
		{Name: "mailer", Spec: obey},
		{Name: "audit-log", Spec: deaf, Options: []proc.Option{proc.WithMailboxCap(1000)}},
		{ID: "backend", Spec: sup.Tree{Children: []sup.Child{{Name: "stock", Spec: serving(reserve)}, {Name: "payments", Spec: serving(charge)}}}},
		{ID: "frontend", Spec: sup.Tree{Children: []sup.Child{
			{ID: "web", Spec: client(place, "orders", 0)}, {ID: "basket", Spec: client(reserve, "stock", time.Millisecond)},
			{ID: "checkout", Spec: client(charge, "payments", 400*time.Millisecond)},
		}}},
	}}, proc.WithLoop(l), proc.WithName("shop"))
	for i := range 30 {
		lt.Start(t, t.Context(), obey, proc.WithLoop(l), proc.WithName(fmt.Sprintf("session-%02d", i)))
	}
	inside(t, root, func(p *proc.Proc) error {
		audit, err := proc.Named(p.Loop(), "audit-log").Resolve(p)
		for range 730 {
			err = errors.Join(err, audit.Send([]byte("a secret payload")))
		}
		return err
	})
	do[any](b, "/url", object{"url": server.URL + "/debug/xtc/"})
	return server, root
}

func loopOf(pid proc.PID) *xtc.Loop { return (*xtc.Loop)(core.PID(pid).Proc().Loop()) }

// inside runs f in a new process on the loop of pid.
func inside(t *testing.T, pid proc.PID, f proc.Func) {
	t.Helper()
	lt.OK(t, lt.Start(t, t.Context(), f, proc.WithLoop(loopOf(pid))).Wait(t.Context()))
}

func TestPage(t *testing.T) {
	b := newBrowser(t)
	server, root := shop(b)
	const first = "#processes tbody tr"
	b.shows("#status", "Live")
	b.shows(first, "audit-log")
	b.shows("#tree details details", "payments")
	b.shows("#calls", "orders.place")

	b.click(first + " a")
	b.shows("#details", "730 of 1,000")
	b.click("#details dd a")
	b.shows("#details h2", "shop")
	b.click("th[data-key=name] button")
	b.click("#next")
	b.shows("#range", "16–30 of 41")
	b.shows(first, "session-07")

	// A name and a reason stay text wherever they appear.
	odd, err := sup.StartChild(t.Context(), root, sup.Child{Name: hostile, Spec: obey, Restart: sup.Temporary})
	lt.OK(t, err)
	b.act("#filter", "value", object{"text": "ONERROR"})
	b.shows("#range", "1–1 of 1 that match")
	b.click(first + " a")
	for _, place := range []string{first, "#details h2", "#tree"} {
		b.shows(place, hostile)
	}
	lt.Equal(t, len(do[[]object](b, "/se/log", object{"type": "browser"})), 0)
	lt.OK(t, odd.SendValue(explode))
	b.shows("#crashes summary .bad", hostile)
	b.shows("#crashes pre", "observe_test.explode")
	b.shows("#details", "has exited")
	lt.Equal(t, b.eval(`[document.images.length, document.body.textContent.includes("secret")]`), "1,false")
	eventually(t, "a plot of messages", func() bool {
		return b.eval(`$(".plot polyline").points.length > 1 && $(".plot b").textContent !== "0"`) == "true"
	})

	const background = "getComputedStyle(document.body).backgroundColor"
	before := b.eval(background)
	b.click("#theme")
	lt.Equal(t, b.eval(background) != before, true)
	b.click("#pause")
	b.shows("#status", "Paused")
	server.Close()
	b.click("#pause")
	b.shows("#status", "No data")
}

// TestScreenshot makes the manual's picture, and with -artifacts keeps two more to be looked at.
func TestScreenshot(t *testing.T) {
	if !*update {
		t.Skip("only with -update")
	}
	b := newBrowser(t)
	_, root := shop(b)
	for i := range 20 {
		time.Sleep(time.Second)
		for range rand.N(8) {
			inside(t, root, func(*proc.Proc) error { return nil })
		}
		if fail := map[int]func(*proc.Proc) error{
			6:  func(*proc.Proc) error { return errors.New("smtp: 421 service not available") },
			14: func(*proc.Proc) error { return []error{}[i] },
		}[i]; fail != nil {
			inside(t, root, func(p *proc.Proc) error {
				return proc.SendWait(p, proc.Named(p.Loop(), "mailer"), proc.Msg{Value: fail})
			})
		}
	}
	b.click("#processes tbody a")
	b.shows("#details", "Mailbox")
	lt.OK(t, os.WriteFile("../docs/operating.png", do[[]byte](b, "/screenshot", nil), 0o600))
	b.click("#theme")
	b.click("#crashes summary")
	lt.OK(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "dark.png"), do[[]byte](b, "/screenshot", nil), 0o600))
	do[any](b, "/window/rect", object{"width": 520, "height": 1500})
	b.eval("scrollTo(0, 0)")
	lt.OK(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "narrow.png"), do[[]byte](b, "/screenshot", nil), 0o600))
}
