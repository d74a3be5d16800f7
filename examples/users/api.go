package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxName     = 64
	maxBody     = 16 << 10
	callTimeout = 5 * time.Second
)

// An api turns HTTP requests into calls.
type api struct {
	config
	users proc.Addr // the tree of the users' servers
	log   *slog.Logger
}

func (a api) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /users/{name}/notes", a.endpoint(func(ctx context.Context, r *http.Request) (any, error) {
		notes, err := listNotes.Call(ctx, a.user(r), struct{}{})
		return map[string][]string{"notes": notes}, err
	}))
	mux.Handle("POST /users/{name}/notes", a.endpoint(func(ctx context.Context, r *http.Request) (any, error) {
		var note struct{ Text string }
		body, err := io.ReadAll(r.Body)
		if err != nil || json.Unmarshal(body, &note) != nil || note.Text == "" {
			return nil, badRequest(`the body must be {"text": "..."}, in at most 16 KiB`)
		}
		n, err := addNote.Call(ctx, a.user(r), note.Text)
		return map[string]int{"count": n}, err
	}))
	mux.Handle("GET /stats", a.endpoint(func(ctx context.Context, _ *http.Request) (any, error) {
		children, err := sup.Children(ctx, a.users)
		return map[string]int{"active": len(children)}, err
	}))
	return http.MaxBytesHandler(mux, maxBody)
}

// user returns the address of the request's user, whether or not its server runs.
func (a api) user(r *http.Request) proc.Addr {
	name := r.PathValue("name")
	return sup.OnDemand(a.users, "user/"+name, userServer(a.dir, name, a.idle))
}

type badRequest string

func (e badRequest) Error() string { return string(e) }

func (a api) endpoint(f func(context.Context, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		var body any
		var err error = badRequest("a name has at most 64 bytes")
		if len(r.PathValue("name")) <= maxName {
			body, err = f(ctx, r)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			status, text := a.explain(err)
			w.WriteHeader(status)
			body = map[string]string{"error": text}
		}
		_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
	}
}

func (a api) explain(err error) (status int, text string) {
	bad, isBad := errors.AsType[badRequest](err)
	switch {
	case isBad:
		return http.StatusBadRequest, bad.Error()
	case errors.Is(err, errTooMany):
		return http.StatusConflict, errTooMany.Error()
	case errors.Is(err, xtc.ErrLimit), errors.Is(err, xtc.ErrTimeout), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable, "busy"
	}
	a.log.Error("request failed", "reason", err)
	return http.StatusInternalServerError, "internal error"
}
