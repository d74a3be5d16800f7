package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/internal/browsertest"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/pgtest"
	"github.com/goxtc/goxtc/internal/testenv"
)

// The servers that the tests start are this program again.
func TestMain(m *testing.M) {
	const child = "CHAT_TEST_CHILD"
	if os.Getenv(child) != "" {
		main()
		return
	}
	// A server that is killed has no exit status to report a race by.
	if err := errors.Join(os.Setenv(child, "1"), os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")); err != nil {
		panic(err)
	}
	m.Run()
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func launch(ctx context.Context, t *testing.T, args ...string) *server {
	s := &server{dir: t.TempDir()}
	s.args = append([]string{"-db", filepath.Join(s.dir, "chat.db")}, args...)
	lt.OK(t, s.start(ctx))
	t.Cleanup(s.kill)
	return s
}

func TestDemo(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	err := demo(t.Context(), &out)
	if err != nil || !strings.Contains(out.String(), "killed") || !strings.Contains(out.String(), "120 messages") {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestOneServer(t *testing.T) {
	t.Parallel()
	ctx := patient(t)
	s := launch(ctx, t)
	c := &client{room: "a/b", user: "ann", server: s.url}
	defer c.close()
	say := func(r request) event {
		t.Helper()
		answer, err := c.post(ctx, r)
		lt.OK(t, err)
		return answer
	}
	lt.Equal(t, say(request{ID: "1", Text: "one"}).Seq, 1)
	lt.Equal(t, say(request{ID: "1", Text: "one"}).Seq, 1)
	for _, r := range []request{
		{ID: "1", Text: "another"}, {ID: "2"}, {ID: "3", Text: strings.Repeat("x", maxText+1)},
		{ID: "4", Text: "x", Delay: -1}, {ID: "5", Text: "x", Delay: 1 << 30},
	} {
		if answer := say(r); answer.Refused == "" {
			t.Errorf("request %s got %+v", r.ID, answer)
		}
	}

	// The check that the demo rests on notices a line that is missing, extra or different.
	for _, acknowledged := range []map[int]string{{}, {1: "two"}, {1: "one", 2: "two"}} {
		if verify(ctx, c, acknowledged, len(acknowledged)) == nil {
			t.Errorf("verify accepts %v", acknowledged)
		}
	}

	lt.Equal(t, say(request{ID: "6", Text: "later", Delay: 1}), event{Answers: "6"})
	s.kill()
	lt.OK(t, s.start(ctx))
	lt.OK(t, c.await(ctx, func() bool { return c.lines[len(c.lines)-1].Text == "later" }))
	lt.Equal(t, len(c.lines), 5)

	nameless, _, err := websocket.Dial(ctx, s.url()+"/socket?room=a", nil)
	lt.OK(t, err)
	_, _, err = nameless.Read(ctx)
	lt.Equal(t, websocket.CloseStatus(err), websocket.StatusPolicyViolation)
	for path, want := range map[string]int{"/": 200, "/ready": 200, "/live/overview.json": 200, "/main.go": 404} {
		resp, err := http.Get(s.url() + path)
		lt.OK(t, err)
		resp.Body.Close()
		lt.Equal(t, fmt.Sprint(path, resp.StatusCode), fmt.Sprint(path, want))
	}
}

func TestThreeNodes(t *testing.T) {
	testenv.NeedLong(t)
	if runtime.GOOS == "windows" {
		t.Skip("a deploy stops a node with SIGTERM")
	}
	t.Parallel()
	ctx, db := patient(t), pgtest.New(t)
	etcd, err := devetcd.Start(ctx, devetcd.Config{})
	lt.OK(t, err)
	t.Cleanup(func() { etcd.Close() })
	var nodes []*server
	for range 3 {
		nodes = append(nodes, launch(ctx, t, "-db", db.URL(db.Addr, "postgres"), "-etcd", etcd.Endpoints()[0], "-lease", "3s"))
	}
	anyNode := func() string { return nodes[rand.N(3)].url() }

	// The node that is killed has a user, whom one on another node sees come and go.
	ann, bob := &client{room: "hall", user: "ann", server: nodes[0].url}, &client{room: "hall", user: "bob", server: nodes[1].url}
	defer ann.close()
	defer bob.close()
	lt.OK(t, ann.connect(ctx))
	lt.OK(t, bob.await(ctx, func() bool { return bob.present["ann"] == 1 }))
	upsets := []func() error{func() error {
		nodes[0].kill()
		if err := bob.await(ctx, func() bool { return bob.present["ann"] == 0 && bob.present["bob"] == 1 }); err != nil {
			return err
		}
		return nodes[0].start(ctx)
	}}
	for _, n := range nodes {
		upsets = append(upsets, func() error {
			if err := errors.Join(n.cmd.Process.Signal(syscall.SIGTERM), n.cmd.Wait()); err != nil {
				return fmt.Errorf("an orderly stop: %w", err)
			}
			return n.start(ctx)
		})
	}
	lt.OK(t, script(ctx, t.Output(), anyNode, upsets...))
}

func TestPage(t *testing.T) {
	testenv.NeedLong(t)
	b, ctx := browsertest.New(t), patient(t)
	s := launch(ctx, t)
	const markup = `<img src=x onerror="document.title='run'"> & <b>bold</b>`
	other := &client{room: "lobby", user: "<i>eve</i>", server: s.url}
	defer other.close()
	_, err := other.post(ctx, request{ID: "1", Text: markup})
	lt.OK(t, err)

	b.Open(s.url())
	b.Click("[name=user]")
	b.Press("ann" + browsertest.Enter)
	b.Shows("#lines", markup)
	b.Shows("#present", "<i>eve</i>, ann")
	b.Holds(`all("main img, main i, main span b").length === 0 && document.title === "Chat"`)
	b.Press("hello" + browsertest.Enter)
	lt.OK(t, other.await(ctx, func() bool { return len(other.lines) == 2 && other.lines[1].Text == "hello" }))
	other.close()
	b.Until(`$("#present").textContent === "ann"`)
	b.Eval(`$("select").options[1].value = 1, $("select").selectedIndex = 1`) // a second, for five
	b.Press("later" + browsertest.Enter)
	b.Shows("#lines", "later")
	lt.Equal(t, b.Warnings(), "[]")
	if path := os.Getenv("CHAT_SCREENSHOT"); path != "" {
		b.Screenshot(path)
	}

	s.kill()
	b.Shows("#status", "Reconnecting")
	b.Press("meanwhile" + browsertest.Enter)
	s.args = append(s.args, "-addr", strings.TrimPrefix(s.url(), "http://"))
	lt.OK(t, s.start(ctx))
	b.Shows("#lines", "meanwhile")
	b.Holds(`all("#lines span").slice(1).map((s) => s.textContent).join() === "hello,later,meanwhile"`)
	b.Resize(360, 640)
	b.Holds(`visible($("#say button")) && visible($("#lines"))`)
	b.Click("header a")
	b.Shows("#status", "Live")
}
