package observe_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func ExampleHandler() {
	ctx := context.Background()
	loop := xtc.NewLoop()
	mux := http.NewServeMux()
	mux.Handle("/debug/xtc/", observe.Handler(loop))

	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/debug/xtc/metrics", nil))
	fmt.Println(strings.Contains(w.Body.String(), "\nxtc_processes 0\n"), loop.Shutdown(ctx))
	// Output: true <nil>
}

func ExampleNewCollector() {
	loop := xtc.NewLoop()
	registry := prometheus.NewRegistry()
	err := prometheus.WrapRegistererWith(prometheus.Labels{"loop": "orders"}, registry).Register(observe.NewCollector(loop))
	fmt.Println(err, loop.Shutdown(context.Background()))
	// Output: <nil> <nil>
}

func ExampleStartRecording() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		if err := observe.StartRecording(p.Loop(), nil); err != nil {
			return err
		}
		if err := p.Send(p.Self(), []byte("hello")); err != nil {
			return err
		}
		m, err := p.Recv()
		m.Release()

		var trace strings.Builder
		err = errors.Join(err, observe.WriteTrace(&trace, p.Loop()))
		fmt.Println(strings.Contains(trace.String(), "receive 5 bytes"), strings.Contains(trace.String(), "hello"))
		return err
	})
	fmt.Println(err)
	// Output:
	// true false
	// <nil>
}

func ExampleDump() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		var text strings.Builder
		err := observe.Dump(&text, p.Loop())
		fmt.Println(strings.Contains(text.String(), "func, running; depth 0"))
		return err
	})
	fmt.Println(err)
	// Output:
	// true
	// <nil>
}

func ExampleNewLogHandler() {
	timeless := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}
	logs := observe.NewLogHandler(os.Stdout, &observe.LogOptions{
		Format: func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, timeless) },
	})
	slog.New(logs).Info("ready")
	fmt.Println(logs.Flush(context.Background()), logs.Stats().Dropped)
	// Output:
	// {"level":"INFO","msg":"ready"}
	// <nil> 0
}
