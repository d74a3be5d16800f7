// Package sup is supervision trees, by OTP's rules.
//
// A [Tree] starts its children in order, restarts them as its [Strategy] and their
// [Restart] say, and stops them in reverse, however it exits itself. If they fail
// too often it gives up with [ErrRestartLimit], and its own supervisor takes over.
//
// A replacement starts only once its predecessor has fully exited. Meanwhile the
// child's name stays reserved and [proc.Named] waits, so that the calls and casts
// which had not started go to the replacement, in order. So it does while the child's
// own tree is being restarted.
//
// Like OTP's, a tree does one thing at a time: it answers no call while it starts
// or stops a child, and a child whose Init calls it gets [svr.ErrDeadlock]. Only
// the starts of [OnDemand], and the stops of [Tree.ConcurrentStop], run beside it.
//
// A tree's children are in its own program, or in child OS processes of that. A Spec
// that returns a process of another node fails with [xtc.ErrInvalid], and the process
// is left alone. A tree on another node can be listed with [Children], but
// [StartChild], [StopChild], [RestartChild] and [OnDemand] give the same error.
package sup
