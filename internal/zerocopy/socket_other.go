//go:build !linux

package zerocopy

import "syscall"

// New returns nil, as only Linux has MSG_ZEROCOPY.
func New(syscall.RawConn, Config) Sender { return nil }
