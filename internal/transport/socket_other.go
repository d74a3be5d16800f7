//go:build !linux

package transport

import "net"

// A SharedRing is empty, as only Linux has io_uring.
type SharedRing struct{}

func newSocket(nc net.Conn, cfg Config) Transport { return newVectoredStream(nc, cfg.Pacer) }
