//go:build !unix

package poll

// MsgTrunc is 0 where no flag of a received message says that it was cut short.
const MsgTrunc = 0
