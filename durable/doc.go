// Package durable runs servers whose state outlives crashes, restarts and moves between nodes.
//
// A [Def] gives a [Kind] its handlers, which are those of package svr. There is a server of that
// kind for every key. It is loaded from a [Store] when it is needed, and callers reach it with
// any [svr.Method] at [System.Addr].
//
// # A turn is a transaction
//
// A turn is the handling of one call, message or timer. These commit together or not at all: the
// new state, the messages of [Send], the timers of [SetTimer], the removal of the message or
// timer that caused the turn, and the record of the call with its answer. The answer leaves
// after the commit. A handler that returns an error or panics leaves nothing, in memory too.
//
// A handler may run more than once for one request, of which one run commits. So what it does
// outside this package, such as an HTTP request or a call to another server, is not in the
// transaction. To have such a thing done after a commit, and until it succeeds, [Send] a message
// to [Self] and do it in that message's handler.
//
// # Stores
//
// Package sqlite is a store for one machine, package postgres one that many nodes share, and
// package memory one for tests. docs/durable.md has the guarantees and limits in full.
package durable

// How it works, for those who change it:
//
//   - A run is one start of a System. It has two lanes, which each take whatever has queued up
//     for the store and make one request of it: the loader and the committer.
//   - A client is the process at a server's address on the caller's node. It numbers the calls,
//     sends them to the server wherever that is, and sends again those that fail on the way.
//   - A session is a run as the servers know it. Each stores the answers that a session may
//     still ask for, which is what makes sending again safe.
//   - An instance is one load of a server, under one epoch. Its turns collect in a batch until
//     the committer takes that. After any failure of the store the instance is dropped.
//   - A wake tells a server to look for messages and timers. A commit wakes its receivers, and
//     the scanner wakes whoever the store shows work for, so a lost wake costs only time.
