// Package xhttp runs a net/http server as a process, so that a supervisor can start it after
// the servers that its handlers call, and drain it before it stops those.
package xhttp

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultAddr       = "127.0.0.1:8080"
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 2 * time.Minute
)

// A Server is a [proc.Spec] that serves HTTP. Each start makes a new [http.Server].
//
// A stop closes the listener and waits for the running handlers, also those that have hijacked
// their connections. A kill, which a supervisor sends after the child's Shutdown, closes the
// connections and ends the requests' contexts.
//
// A request's context comes from the process. So proc.From(r.Context()) gives the loop, and its
// Done tells a handler that streams that the drain has begun.
type Server struct {
	_ struct{}

	Addr    string       // default 127.0.0.1:8080
	Handler http.Handler // required

	// Listen, if set, makes the listener in place of Addr. The server closes that.
	Listen func(ctx context.Context) (net.Listener, error)

	// Listening, if set, is told the address before Start returns.
	Listening func(net.Addr)

	// Configure, if set, may change the http.Server before it serves. That comes with the process's
	// log, 10 s for a request's header and 2 minutes for an idle connection. If it gets a
	// TLSConfig it serves HTTPS. A BaseContext takes the place of the context described above.
	Configure func(*http.Server)
}

// Start returns once the server is listening.
func (s Server) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	if s.Handler == nil {
		return proc.PID{}, fmt.Errorf("%w: xhttp.Server.Handler is nil", xtc.ErrInvalid)
	}
	return proc.Init(s.init).Start(ctx, append(slices.Clip(opts), proc.WithDrain(false))...) // it never receives
}

func (s Server) listen(ctx context.Context) (net.Listener, error) {
	if s.Listen != nil {
		return s.Listen(ctx)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(s.Addr, defaultAddr))
}

func (s Server) init(p *proc.Proc) (proc.Body, error) {
	ln, err := s.listen(p)
	if err != nil {
		return nil, fmt.Errorf("xhttp: %w", err)
	}
	requests, cancel := context.WithCancel(context.WithoutCancel(p))
	r := &run{ln: ln, silent: map[net.Conn]struct{}{}, handlers: map[net.Conn]int{}, server: &http.Server{
		Handler:           s.Handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          slog.NewLogLogger(p.Log().Handler(), slog.LevelError),
		ReadHeaderTimeout: readHeaderTimeout,
		IdleTimeout:       idleTimeout,
	}}
	p.AtExit(func(error) {
		cancel()
		ln.Close()
	})
	if s.Configure != nil {
		s.Configure(r.server)
	}
	r.track()
	if s.Listening != nil {
		s.Listening(ln.Addr())
	}
	return proc.Func(r.serve), nil
}

// A run is one start of a Server.
type run struct {
	server *http.Server
	ln     net.Listener

	mu       sync.Mutex
	silent   map[net.Conn]struct{} // connections that have yet to send a request
	handlers map[net.Conn]int      // how many are running, for each connection that has any
	shutDown bool                  // the server's Shutdown has returned
	changed  core.WaitList
}

type connKey struct{}

// track keeps account of what the server's own Shutdown does not get right. That forgets a
// hijacked connection, and waits 5 s for a silent one, such as a browser opens in advance.
func (r *run) track() {
	handler, connState, connContext := r.server.Handler, r.server.ConnState, r.server.ConnContext
	r.server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, c)
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	r.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		c, _ := req.Context().Value(connKey{}).(net.Conn)
		r.update(func() { r.handlers[c]++ })
		defer r.update(func() {
			if r.handlers[c]--; r.handlers[c] == 0 {
				delete(r.handlers, c)
			}
		})
		handler.ServeHTTP(w, req)
	})
	r.server.ConnState = func(c net.Conn, state http.ConnState) {
		r.update(func() {
			if delete(r.silent, c); state == http.StateNew {
				r.silent[c] = struct{}{}
			}
		})
		if connState != nil {
			connState(c, state)
		}
	}
}

func (r *run) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change(); r.drained() {
		r.changed.WakeAll()
	}
}

func (r *run) drained() bool { return r.shutDown && len(r.handlers) == 0 }

func (r *run) serve(p *proc.Proc) error {
	var shutdown sync.WaitGroup
	defer shutdown.Wait()
	defer closeAll(&r.mu, r.handlers) // after a kill, as Close leaves those that were hijacked
	defer r.server.Close()
	lasting, cancel := context.WithCancel(context.WithoutCancel(p))
	defer cancel()

	// A listener that fails is drained too, as the requests in hand are none the worse for that.
	accepting, failed := context.WithCancel(p)
	defer failed()
	shutdown.Go(func() {
		select {
		case <-accepting.Done():
			_ = r.server.Shutdown(lasting) // it fails only after a kill, or if the listener is closed
			r.update(func() { r.shutDown = true })
		case <-lasting.Done():
		}
	})
	err := r.accept()
	if p.Err() != nil {
		err = nil // the stop's reason becomes the exit reason
	}
	failed()
	closeAll(&r.mu, r.silent) // which loses nothing: a server that is shutting down handles no new request

	w := core.NewWaiter(lasting, (*core.Loop)(p.Loop()))
	defer w.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = w.Await(&r.mu, &r.changed, "HTTP requests to end", r.drained) // only a kill ends it early
	return err
}

func (r *run) accept() error {
	if r.server.TLSConfig != nil {
		return fmt.Errorf("xhttp: %w", r.server.ServeTLS(r.ln, "", ""))
	}
	return fmt.Errorf("xhttp: %w", r.server.Serve(r.ln))
}

// closeAll closes the keys of conns, which mu guards.
func closeAll[V any](mu *sync.Mutex, conns map[net.Conn]V) {
	mu.Lock()
	all := slices.Collect(maps.Keys(conns))
	mu.Unlock()
	for _, c := range all {
		c.Close()
	}
}
