// Package core is a process and its loop. Packages xtc and proc declare their public types
// over these.
//
// # Words
//
//   - A process's receiver is the one goroutine that may take its mail and run its code. A
//     Func keeps one for life. A Handler has none while idle: whoever ends its sleep becomes
//     the receiver, or passes that right to a worker.
//   - A runner is a goroutine as core knows it: a worker, a process's own, or a caller that
//     is running an Inline server.
//   - A turn is the handling of one message. A [Turn] is mail that is run, such as a call.
//   - A [TrackedMsg] is mail whose sender learns what becomes of it, such as a tick or a pumped frame.
//   - A signal is mail from the runtime. It needs no room, and arrives during a drain.
//   - An offer is the message of a sender that waits for room. See [mailbox.Offer].
//   - A proxy is a process of another node, and a forwarder a local process whose mail goes
//     to one. Only remote.go knows of them.
//
// # States
//
// The mailbox says whether the receiver is awake, idle or parked, and whether it is open.
// Proc.flags says how far the process has come:
//
//	starting → (none) → draining → ctxCanceled → bodyReturned → noNewLinks → exitNotified
//
// Draining may be skipped, and killed may be added at any time. A flag is set under the
// process's lock, and whoever sets one for another process then calls alert, which makes the
// receiver look at the flags before it next sleeps.
//
// # Who owns what
//
//   - Fixed before the process is shared: loop, serial, server, inline, supervised.
//   - The receiver's: body (which it changes under the lock), hasRun, blocks, task, and the
//     receiving side of the mailbox.
//   - Guarded by the process's lock, which is its mailbox's: drain, and extras unless noted.
//   - Atomic: flags, runner, handled, and the pointer to the extras.
//   - A runner's fields are its goroutine's. Another reads them only while that goroutine
//     is in a long wait, with the graph of waits locked.
//
// # Lock order
//
// The graph of waits; then a lock of a package above, such as a node's route; then the names;
// then processes, two at a time only in the order of Proc.before; then the timers and the
// scheduler. No user code runs with any of them held.
//
// # A send
//
// [Proc.SendMsg] takes the sender's Buf and calls deliver, the one way into a mailbox. For
// an idle Handler, Box.Put hands the message over and says Idle, so wake puts the process in
// the run-next slot of the sender's worker. When the sender's turn has ended, that worker
// goes on to takeTurns, which gets the message from next and gives it to dispatch, the one
// way into a Handler. Then next finds no mail, and puts the mailbox to sleep.
//
// # A call
//
// Package call makes the request and gives it to [Proc.Request], which queues it as deliver
// does. If the server was idle or is waiting for a worker, the caller lends it its core:
// the scheduler swaps the caller for a worker that runs takeTurns until the call is answered.
// Otherwise, or if the handler blocks, the caller parks in a [Waiter] until the answer comes.
package core
