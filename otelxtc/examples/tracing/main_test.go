package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xproc"
)

func TestMain(m *testing.M) {
	xproc.Main(prices)
	os.Exit(m.Run())
}

func TestOneTraceCrossesEverything(t *testing.T) {
	const traceID, client = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	out, err := os.Create(filepath.Join(t.TempDir(), "spans"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	child := xproc.Config{Command: func() *exec.Cmd {
		cmd := exec.Command(os.Args[0]) //nolint:noctx // xproc ends it
		cmd.Stdout = out
		return cmd
	}}
	var answers []string
	err = proc.Run(ctx, func(p *proc.Proc) error {
		handler, err := start(p, newProvider(out), child)
		if err != nil {
			return err
		}
		for _, item := range []string{"tea", "gold"} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodGet, "/order/"+item, nil)
			r.Header.Set("Traceparent", "00-"+traceID+"-"+client+"-01")
			handler.ServeHTTP(w, r)
			answers = append(answers, w.Body.String())
		}
		return nil
	})
	if err != nil || len(answers) != 2 || answers[0] != "350 cents\n" || !strings.Contains(answers[1], `no price for "gold"`) {
		t.Fatal(answers, err)
	}

	text, err := os.ReadFile(out.Name())
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	if err != nil || len(lines) != 6 {
		t.Fatalf("%v:\n%s", err, text)
	}
	// A span ends before its parent, so backwards each request's spans go from the outside in.
	var wantParent string
	for i, want := range []string{
		"GET /order/{item} Unset", "orders.place Error", "prices.quote Error",
		"GET /order/{item} Unset", "orders.place Unset", "prices.quote Unset",
	} {
		var trace, span, parent, name, status string
		var pid int
		line := lines[len(lines)-1-i]
		_, err := fmt.Sscanf(line, "trace %s span %s parent %s os-pid %d %q %s", &trace, &span, &parent, &pid, &name, &status)
		if i%3 == 0 {
			wantParent = client
		}
		if err != nil || trace != traceID || parent != wantParent || name+" "+status != want || (pid != os.Getpid()) != (i%3 == 2) {
			t.Errorf("%s: want %s under %s (%v)", line, want, wantParent, err)
		}
		wantParent = span
	}
}
