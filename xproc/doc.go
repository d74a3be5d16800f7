// Package xproc runs a process in a child OS process behind a PID, so that names, links,
// monitors, calls and supervisors work unchanged. Use it for code that may crash the
// whole program, leak, or never return: unlike a goroutine, a child can always be killed.
//
// An [Entry] names a process that a child can run. The child is this executable or
// another that calls [Main]. Mail crosses as package node describes, in both directions.
// A [Port] runs any program that speaks 4-byte frames on its standard input and output.
//
// A child is reaped before its Down is sent, inherits only the descriptors that it is
// given, and exits when its parent dies. If it ends abruptly, the exit reason is an
// [*ExitError].
package xproc
