// Package fsm is gen_statem: a process that is a state machine, with timeouts and
// events that can wait for a later state. S is the state and D the data.
//
// Clients call a machine as they do a server, with an [svr.Method], and [Match]
// opens the request. A call that is neither matched nor postponed fails with
// [svr.ErrUnhandled]. [svr.Inspect] takes a func(*Machine[S, D]).
//
// # Order
//
// A callback's actions take effect when it returns. If the state has changed, the
// state timeout is cancelled and Enter runs. Then come, in this order:
//
//  1. the events that it inserted, in the order of insertion;
//  2. if the state has changed, the postponed events, in their first order;
//  3. events that were already waiting from 1 and 2;
//  4. timeouts of zero, in the order in which they were set;
//  5. the mailbox.
//
// Any event cancels the event timeout. A cancelled or replaced timeout is never
// delivered. [svr.Inspect] and [svr.Future.Then] are not events, and cancel nothing.
//
// # Limits
//
// Postponed events count against the mailbox's bounds, or against the window of the node
// that they came from. When they have filled it, the event of a sender that waits for room
// still reaches Handle, so that it can change the state. If it is postponed too its sender
// goes on waiting, and it is forgotten if that gives up.
//
// A machine exits with [xtc.ErrLimit] if it has more than 65,536 inserted events yet to
// handle, more than 65,536 named timeouts running, or 65,536 more postponed events than its
// mailbox's cap, which only signals and that many waiting senders can reach.
package fsm
