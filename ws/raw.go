package ws

import (
	"bufio"
	"net"
	"net/http"

	"github.com/coder/websocket"
)

// pongFrame is an empty pong. RFC 6455 allows one unasked as a heartbeat, and it gets no answer.
// Package websocket has no way to send that, so it is written to the connection underneath.
const pongFrame = "\x8a\x00"

// accept is websocket.Accept that also returns the connection underneath.
func accept(w http.ResponseWriter, r *http.Request, opts *websocket.AcceptOptions) (*websocket.Conn, net.Conn, error) {
	h := &hijacker{ResponseWriter: w}
	if canHijack(w) { // else Accept says so, before it has agreed to the upgrade
		w = h
	}
	socket, err := websocket.Accept(w, r, opts)
	return socket, h.conn, err
}

// A hijacker remembers the connection that is taken from it.
type hijacker struct {
	http.ResponseWriter
	conn net.Conn
}

func (h *hijacker) Hijack() (conn net.Conn, rw *bufio.ReadWriter, err error) {
	// Gin holds a header back until it is told, as websocket.Accept would do if it saw its writer.
	if gin, ok := h.ResponseWriter.(interface{ WriteHeaderNow() }); ok {
		gin.WriteHeaderNow()
	}
	h.conn, rw, err = http.NewResponseController(h.ResponseWriter).Hijack()
	return h.conn, rw, err
}

// canHijack reports whether w, or a writer that it wraps, can give up its connection.
func canHijack(w http.ResponseWriter) bool {
	for {
		switch t := w.(type) {
		case http.Hijacker:
			return true
		case interface{ Unwrap() http.ResponseWriter }:
			w = t.Unwrap()
		default:
			return false
		}
	}
}
