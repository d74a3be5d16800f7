//go:build unix

package poll

import "syscall"

// MsgTrunc is the flag of a received message that says it was cut short.
const MsgTrunc = syscall.MSG_TRUNC
