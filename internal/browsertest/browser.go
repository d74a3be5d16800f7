// Package browsertest drives a headless Chromium, and runs the other outside programs that tests of pages need.
package browsertest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

// A Browser is a headless Chromium, driven by WebDriver.
type Browser struct {
	t   *testing.T
	url string
}

type object = map[string]any

// prelude is what an expression may use. An element is visible if a click on its middle would reach it.
const prelude = `
	const $ = (s) => document.querySelector(s), all = (s) => [...document.querySelectorAll(s)];
	const focused = document.activeElement;
	const visible = (e) => {
		const r = e.getBoundingClientRect();
		return r.width > 0 && r.right <= innerWidth && e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2));
	};`

// WebDriver's keys.
const (
	Tab    = "\ue004"
	Enter  = "\ue007"
	Escape = "\ue00c"
)

// New starts a Browser, or skips the test. It makes the test parallel.
func New(t *testing.T) *Browser {
	t.Helper()
	t.Parallel() // first, as the wait for its turn must not use up the driver's time
	driver := Outside(t, "chromedriver", "--port=0")
	chromium := testenv.Need(t, "chromium")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to run as root otherwise
	}
	b := &Browser{t, Launch(t, driver, `successfully on port (\d+)`)}
	b.url += "/session/" + do[struct{ SessionID string }](b, "/session", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": args}, "goog:loggingPrefs": object{"browser": "WARNING"},
	}}}).SessionID
	t.Cleanup(func() { lt.OK(t, Fetch(http.MethodDelete, b.url, "", new(any))) })
	b.Resize(1280, 900)
	return b
}

// do is a POST of body, or a GET if that is nil.
func do[T any](b *Browser, path string, body object) (v T) {
	b.t.Helper()
	method, text := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		text, _ = json.Marshal(body)
	}
	var answer struct{ Value json.RawMessage }
	lt.OK(b.t, Fetch(method, b.url+path, string(text), &answer))
	var failure struct{ Error, Message string }
	if json.Unmarshal(answer.Value, &failure) == nil && failure.Error != "" {
		b.t.Fatalf("%s %s: %s", path, text, failure.Message)
	}
	lt.OK(b.t, json.Unmarshal(answer.Value, &v))
	return v
}

func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	return do[string](b, "/execute/sync", object{"args": []any{}, "script": prelude + "return String(" + expression + ")"})
}

// Shows waits until an element has some text.
func (b *Browser) Shows(selector, text string) {
	b.t.Helper()
	b.Until(fmt.Sprintf("$(%q)?.textContent.includes(%q)", selector, text))
}

// Until waits for an expression to be true.
func (b *Browser) Until(expression string) {
	b.t.Helper()
	Eventually(b.t, expression, func() bool { return b.Eval(expression) == "true" })
}

// Holds checks that an expression is true now.
func (b *Browser) Holds(expression string) {
	b.t.Helper()
	if got := b.Eval(expression); got != "true" {
		b.t.Fatalf("%s is %s", expression, got)
	}
}

func (b *Browser) Act(selector, action string, body object) {
	b.t.Helper()
	for _, id := range do[map[string]string](b, "/element", object{"using": "css selector", "value": selector}) {
		do[any](b, "/element/"+id+"/"+action, body)
	}
}

// Click scrolls to an element, and clicks it once nothing covers it. That is one step, since
// the page may move between the two of WebDriver's own click.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.Until(fmt.Sprintf(`((e) => e && (e.scrollIntoView({block: "nearest"}), visible(e)) && (e.focus(), e.click(), true))($(%q))`, selector))
}

// Press types keys, wherever the focus is.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	do[any](b, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}})
}

// TabTo presses Tab until the focus is on what selector finds, at most so many times.
func (b *Browser) TabTo(selector string, most int) {
	b.t.Helper()
	for range most {
		if b.Press(Tab); b.Eval(fmt.Sprintf("focused.matches(%q)", selector)) == "true" {
			return
		}
	}
	b.t.Fatalf("%d presses of Tab did not reach %s", most, selector)
}

func (b *Browser) Resize(width, height int) {
	b.t.Helper()
	do[any](b, "/goog/cdp/execute", object{
		"cmd": "Emulation.setDeviceMetricsOverride", "params": object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false},
	})
}

func (b *Browser) Open(url string) {
	b.t.Helper()
	do[any](b, "/url", object{"url": url})
}

// Command is one that needs no argument, such as back or refresh.
func (b *Browser) Command(name string) {
	b.t.Helper()
	do[any](b, "/"+name, object{})
}

func (b *Browser) Screenshot(path string) {
	b.t.Helper()
	lt.OK(b.t, os.WriteFile(path, do[[]byte](b, "/screenshot", nil), 0o600))
}

// Warnings returns what the page has logged at that level or above, such as a script's error.
func (b *Browser) Warnings() string {
	b.t.Helper()
	return fmt.Sprint(do[[]object](b, "/se/log", object{"type": "browser"}))
}
