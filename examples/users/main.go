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
		{ID: "http", Spec: proc.Init(c.listen), Shutdown: drainTime + time.Second},
	}}, append(opts, xtc.WithMaxProcs(maxProcs))...)
}

func (c config) listen(p *proc.Proc) (proc.Body, error) {
	ln, err := net.Listen("tcp", c.addr)
	if err != nil {
		return nil, err
	}
	p.AtExit(func(error) { ln.Close() })
	c.listening(ln.Addr())
	a := api{config: c, users: proc.Named(p.Loop(), "users"), log: p.Log()}
	server := &http.Server{Handler: a.handler(), ReadTimeout: time.Minute, WriteTimeout: time.Minute}
	return proc.Func(func(p *proc.Proc) error {
		defer server.Close()
		failed := make(chan error, 1)
		go func() { failed <- server.Serve(ln) }()
		select {
		case err := <-failed:
			return err
		case <-p.Done():
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(p), drainTime)
		defer cancel()
		return server.Shutdown(ctx)
	}), nil
}
