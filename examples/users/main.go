// Users is a JSON service that keeps notes, with one supervised server for each
// active user. A server starts at its user's first request and stops when idle.
//
//	users [-addr HOST:PORT] [-dir DIR] [-idle DURATION]
//
//	POST /users/{name}/notes   {"text": "..."} gives {"count": 1}
//	GET  /users/{name}/notes   gives {"notes": ["..."]}
//	GET  /stats                gives {"active": 1}
//
// SIGTERM or an interrupt finishes the requests in hand, and then stops the servers.
// There is no authentication, and it listens on loopback unless told otherwise.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxProcs  = 100_000 // and so active users
	drainTime = 10 * time.Second
)

type config struct {
	addr, dir string
	idle      time.Duration
	listening func(net.Addr)
}

func main() {
	c := config{listening: func(a net.Addr) { fmt.Printf("listening on http://%v\n", a) }}
	flag.StringVar(&c.addr, "addr", "127.0.0.1:7480", "where to listen")
	flag.StringVar(&c.dir, "dir", "notes", "where to keep the notes")
	flag.DurationVar(&c.idle, "idle", time.Minute, "how long an unused server lives")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := c.run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "users:", err)
		os.Exit(1)
	}
}

func (c config) run(ctx context.Context, opts ...xtc.Option) error {
	if c.idle <= 0 {
		return errors.New("-idle must be positive")
	}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	// The listener comes last, so it stops first, while the users still answer.
	return sup.Run(ctx, sup.Tree{Children: []sup.Child{
		{Name: "users", Spec: sup.Tree{}},
		{ID: "http", Spec: proc.SpecFunc(c.serve), Shutdown: drainTime},
	}}, append(opts, xtc.WithMaxProcs(maxProcs))...)
}

func (c config) serve(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	tree := proc.From(ctx)
	a := api{config: c, users: proc.Named(tree.Loop(), "users"), log: tree.Log()}
	return xhttp.Server{Addr: c.addr, Handler: a.handler(), Listening: c.listening, Configure: func(s *http.Server) {
		s.ReadTimeout, s.WriteTimeout = time.Minute, time.Minute
	}}.Start(ctx, opts...)
}
