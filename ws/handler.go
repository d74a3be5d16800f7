// Package ws runs each WebSocket connection as a process. It is a module of its own, on
// github.com/coder/websocket.
//
// The process gets each message of its peer as a [proc.Msg] whose Buf is the payload and whose
// Value is a [Type]. It answers through its [Conn].
//
// The two end together. When the connection ends the process is stopped with
// [xtc.ErrShutdown], handles what had arrived, and is killed if it still runs after 5 s. When the
// process exits, what it has sent is written and the connection is closed: with the status 1000
// if the reason is nil, 1001 if it is ErrShutdown, and otherwise 1011.
package ws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultMaxMessage = 1 << 20
	defaultMaxQueued  = 4 << 20
	defaultTimeout    = time.Minute

	stopGrace = 5 * time.Second // from Stop to Kill

	// closeGrace is for a peer to answer the closing status. It is well under a supervisor's
	// default Shutdown, so that a sleeping laptop does not turn a server's drain into a kill.
	closeGrace = 2 * time.Second
)

// A Handler is an [http.Handler] that accepts WebSocket connections.
//
// Under an xhttp.Server the processes run on that server's loop, and its drain stops them. Under
// any other server, give [proc.WithLoop] in Options.
type Handler struct {
	_ struct{}

	// Conn gives the process for a new connection, or nil to turn it away with the status 1008.
	// It is required. Calls run concurrently.
	Conn func(c *Conn) proc.Spec

	// Options are for each connection's process. That learns of a stop by receiving, even if it is
	// a Func, so give one that only sends proc.WithDrain(false).
	Options []proc.Option

	// Accept has the subprotocols and the like. A page of another origin gets 403, unless its
	// OriginPatterns allow that.
	Accept websocket.AcceptOptions

	MaxMessage int // the bytes of one message from the peer; default 1 MiB
	MaxQueued  int // the bytes that may wait to be written to the peer; default 4 MiB

	// Timeout is how long a peer may take to read one message, or to answer a ping, before it is
	// dropped. A ping goes out each half of that. The default is a minute.
	Timeout time.Duration
}

// ServeHTTP returns once the connection has ended. If the Handler makes no sense, it logs why and
// answers 500.
func (h Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	server, loop := proc.From(r.Context()), core.NewOptions(h.Options).Loop
	if loop == nil && server != nil {
		loop = (*core.Loop)(server.Loop())
	}
	log := slog.Default()
	if loop != nil {
		log = loop.Logger()
	}
	if err := h.check(loop); err != nil {
		log.Error("ws: cannot serve", "reason", err)
		http.Error(w, http.StatusText(http.StatusInternalServerError), http.StatusInternalServerError)
		return
	}
	socket, raw, err := accept(w, r, &h.Accept)
	if err != nil {
		return // Accept has told the client why
	}
	defer func() { _ = socket.CloseNow() }() // it fails if the socket is closed already
	socket.SetReadLimit(int64(cmp.Or(h.MaxMessage, defaultMaxMessage)))

	c := newConn(socket, raw, r, cmp.Or(h.MaxQueued, defaultMaxQueued), cmp.Or(h.Timeout, defaultTimeout))
	defer c.drop(net.ErrClosed) // in case of a panic
	spec := h.Conn(c)
	if spec == nil {
		c.Close(websocket.StatusPolicyViolation, "")
		c.write()
		return
	}
	var pumps sync.WaitGroup
	pumps.Go(c.write) // already, as an Init may wait in SendWait
	pid, err := spec.Start(r.Context(), slices.Concat([]proc.Option{proc.WithDrain(true)}, h.Options)...)
	if err != nil {
		status := statusOf(exits.Reason(exits.Original(err)))
		if c.Close(status, ""); status == websocket.StatusInternalError {
			log.Warn("ws: a connection's process did not start", "reason", err)
		}
	} else {
		pumps.Go(func() { c.read(pid) })
		pumps.Go(c.ping)
		c.attend(pid, server)
	}
	pumps.Wait()
	if err := c.err(); errors.Is(err, ErrSlow) {
		log.Warn("ws: dropped a slow peer", "addr", r.RemoteAddr, "reason", err)
	}
}

func (h *Handler) check(loop *core.Loop) error {
	switch {
	case h.Conn == nil:
		return fmt.Errorf("%w: ws.Handler.Conn is nil", xtc.ErrInvalid)
	case h.MaxMessage < 0 || h.MaxQueued < 0 || h.Timeout < 0:
		return fmt.Errorf("%w: a ws.Handler's MaxMessage, MaxQueued and Timeout cannot be negative", xtc.ErrInvalid)
	case loop == nil:
		return fmt.Errorf("%w: a ws.Handler needs an xhttp.Server, or proc.WithLoop in its Options", xtc.ErrInvalid)
	}
	return nil
}

// attend waits until the process has exited, and stops it if the connection or the server ends
// first. Server may be nil.
func (c *Conn) attend(pid proc.PID, server *proc.Proc) {
	if server != nil {
		defer context.AfterFunc(server, func() { pid.Stop(nil) })()
	}
	if pid.Wait(c.open) != nil {
		pid.Stop(c.err())
		grace, cancel := context.WithTimeout(context.Background(), stopGrace)
		defer cancel()
		if pid.Wait(grace) != nil {
			pid.Kill()
		}
		return
	}
	c.Close(statusOf(core.PID(pid).Proc().ExitReason()), "")
}

// statusOf tells the peer only the class of an exit reason, whose text may be private.
func statusOf(reason error) websocket.StatusCode {
	switch {
	case reason == nil:
		return websocket.StatusNormalClosure
	case exits.ClassOf(reason).Orderly():
		return websocket.StatusGoingAway
	}
	return websocket.StatusInternalError
}
