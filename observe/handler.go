package observe

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/xtc"
)

//go:embed page
var page embed.FS

// policy admits the page's own files and nothing else, and forbids it to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// maxScrapes bounds the scrapes that visit the mailboxes at once.
const maxScrapes = 8

// Handler returns a read-only view of l. It goes by the last element of the path, so it
// can be mounted under any prefix that ends in a slash, stripped or not:
//
//	/                 the live page
//	/metrics          the metrics of [NewCollector]
//	/overview.json    counters, calls by method, stalls and recent crashes
//	/processes.json   the supervision tree, and a page of processes: ?sort=depth&order=desc&q=&offset=0&limit=50
//	/process.json     one process: ?id=
//	/panels.json      the tables of [xtc.Loop.AddPanel]
//	/trace.json       the output of [WriteTrace]
//	/dump.txt         the output of [Dump]
//
// It has no authentication, and shows names, exit reasons and stacks. Put it behind the
// application's own, or serve it on loopback.
func Handler(l *xtc.Loop) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(NewCollector(l))
	loop, o := attach(l)
	return &handler{
		loop: loop, o: o, walking: make(chan struct{}, 1), reading: make(chan struct{}, 1), tracing: make(chan struct{}, 1),
		metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
	}
}

type handler struct {
	loop    *core.Loop
	o       *meter.Loop
	metrics http.Handler
	walking chan struct{} // however many pages are open, their walks take one core
	reading chan struct{} // panels
	tracing chan struct{} // a trace takes a copy of the ring
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "observe: this view is read-only", http.StatusMethodNotAllowed)
		return
	}
	switch _, name := path.Split(r.URL.Path); name {
	case "":
		// The page's links are relative, so the slash must be there before any stripping.
		if u, err := url.ParseRequestURI(r.RequestURI); err == nil && u.Path != "" && !strings.HasSuffix(u.Path, "/") {
			header.Set("Location", "./"+path.Base(u.EscapedPath())+"/")
			w.WriteHeader(http.StatusFound)
			return
		}
		serveFile(w, r, "index.html")
	case "metrics":
		h.metrics.ServeHTTP(w, r)
	case "overview.json":
		serveJSON(w, h.overview(), nil)
	case "processes.json":
		serveInTurn(w, r, h.walking, func() (any, error) { return h.census(r.Context(), r.URL.Query()) })
	case "process.json":
		serveInTurn(w, r, h.walking, func() (any, error) { return h.details(r.URL.Query().Get("id")) })
	case "panels.json":
		serveInTurn(w, r, h.reading, func() (any, error) { return h.panels(r.Context()), nil })
	case "trace.json":
		h.serveTrace(w, r)
	case "dump.txt":
		header.Set("Content-Type", "text/plain; charset=utf-8")
		_ = Dump(w, (*xtc.Loop)(h.loop)) // fails only if the client has gone
	default:
		serveFile(w, r, name)
	}
}

// mediaTypes does not depend on the system's tables, as package mime does.
var mediaTypes = map[string]string{".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	data, err := page.ReadFile("page/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)]+"; charset=utf-8")
	_, _ = w.Write(data)
}

func (h *handler) serveTrace(w http.ResponseWriter, r *http.Request) {
	if recording, _ := h.loop.Recording(); recording == nil {
		http.Error(w, errNoRecording.Error(), http.StatusNotFound)
		return
	}
	select {
	case h.tracing <- struct{}{}:
		defer func() { <-h.tracing }()
	case <-r.Context().Done():
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="trace-%.4s.json"`, h.loopID()))
	_ = WriteTrace(w, (*xtc.Loop)(h.loop)) // fails only if the client has gone
}

// serveInTurn answers with the result of walk, of which only one runs at a time.
func serveInTurn(w http.ResponseWriter, r *http.Request, turn chan struct{}, walk func() (any, error)) {
	select {
	case turn <- struct{}{}:
	case <-r.Context().Done():
		serveJSON(w, nil, r.Context().Err())
		return
	}
	start := time.Now()
	v, err := func() (any, error) {
		defer func() { <-turn }()
		return walk()
	}()
	w.Header().Set("Server-Timing", fmt.Sprintf("walk;dur=%d", time.Since(start).Milliseconds())) // the page paces itself by this
	serveJSON(w, v, err)
}

func serveJSON(w http.ResponseWriter, v any, err error) {
	switch {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(v) // fails only if the client has gone
	case errors.Is(err, errOtherLoop):
		http.Error(w, err.Error(), http.StatusGone)
	case errors.Is(err, xtc.ErrNoProc):
		http.Error(w, err.Error(), http.StatusNotFound)
	case errors.Is(err, xtc.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
