package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// serve runs the service until the test ends. A request with a body is a POST.
func serve(t *testing.T, dir string, idle time.Duration) (request func(path, body string) string) {
	addr, done := make(chan net.Addr, 1), make(chan error, 1)
	c := config{addr: "127.0.0.1:0", dir: dir, idle: idle, listening: func(a net.Addr) { addr <- a }}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { done <- c.run(ctx, xtc.WithLogger(slog.New(slog.DiscardHandler))) }()
	var base string
	select {
	case a := <-addr:
		base = "http://" + a.String()
	case err := <-done:
		t.Error(err)
	}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	t.Cleanup(func() {
		if cancel(); base != "" {
			lt.OK(t, <-done)
		}
	})
	return func(path, body string) string {
		var resp *http.Response
		var err error
		if body == "" {
			resp, err = client.Get(base + path)
		} else {
			resp, err = client.Post(base+path, "application/json", strings.NewReader(body))
		}
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return fmt.Sprint(resp.StatusCode, " ", strings.TrimSpace(string(text)))
	}
}

func TestServersStartOnDemand(t *testing.T) {
	dir := t.TempDir()
	request := serve(t, dir, time.Hour)
	lt.Equal(t, request("/stats", ""), `200 {"active":0}`)
	lt.Equal(t, request("/users/a/notes", `{"text":"one"}`), `200 {"count":1}`)
	lt.Equal(t, request("/users/a/notes", ""), `200 {"notes":["one"]}`)
	lt.Equal(t, request("/users/..%2Fa/notes", `{"text":"two"}`), `200 {"count":1}`)
	lt.Equal(t, request("/stats", ""), `200 {"active":2}`)
	files, err := os.ReadDir(dir)
	lt.OK(t, err)
	lt.Equal(t, len(files), 2)
}

func TestNoNoteIsLostAcrossIdleStops(t *testing.T) {
	request := serve(t, t.TempDir(), time.Millisecond)
	for range 5 {
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() { request("/users/a/notes", `{"text":"x"}`) })
		}
		wg.Wait()
		for deadline := time.Now().Add(lt.Patience); request("/stats", "") != `200 {"active":0}`; {
			lt.Equal(t, time.Now().Before(deadline), true)
		}
	}
	lt.Equal(t, request("/users/a/notes", `{"text":"x"}`), `200 {"count":51}`)
}

func TestBadInputHarmsNobodyElse(t *testing.T) {
	dir := t.TempDir()
	lt.OK(t, os.WriteFile(filepath.Join(dir, "62.json"), []byte("{"), 0o600))
	lt.OK(t, os.WriteFile(filepath.Join(dir, "63.json"), []byte(`[""`+strings.Repeat(`,""`, maxNotes-1)+"]"), 0o600))
	request := serve(t, dir, time.Hour)
	for _, c := range []struct{ name, body, want string }{
		{"a", "{", "400"},
		{"a", "{}", "400"},
		{"a", `{"text":"` + strings.Repeat("x", maxBody) + `"}`, "400"},
		{strings.Repeat("a", maxName+1), "", "400"},
		{"b", "", "500"},
		{"c", `{"text":"x"}`, "409"},
	} {
		lt.Equal(t, request("/users/"+c.name+"/notes", c.body)[:3], c.want)
	}
	lt.Equal(t, request("/users/a/notes", ""), `200 {"notes":[]}`)
}
