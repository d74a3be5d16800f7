// Package svr is gen_server: a process that holds state and serves typed calls.
//
// A [Method] names an operation and its types. A [Def] routes methods to handlers,
// which run one at a time on the server's state:
//
//	type Counter struct{ n int }
//
//	func (c *Counter) Add(ctx context.Context, d int) (int, error) { c.n += d; return c.n, nil }
//
//	var add = svr.NewMethod[int, int]("counter.add")
//
//	counter, err := svr.Def[*Counter]{
//		Init:   func(*proc.Proc) (*Counter, error) { return new(Counter), nil },
//		Routes: []svr.Route[*Counter]{svr.Handle(add, (*Counter).Add)},
//	}.Start(p)
//	n, err := add.Call(ctx, counter, 5)
//
// # Calls do not hang
//
// A reply goes to a one-shot slot, so a late one never reaches a mailbox. A server's
// death fails its calls at once. A queued call whose caller has left is skipped. A
// call or cast that never started is resolved again through its [proc.Addr], and so
// follows a name across a restart, in order; one that started is never sent again.
//
// If processes wait for each other in a cycle, one of those waits fails with [ErrDeadlock]
// within a few milliseconds, under any context and across nodes too. That covers calls,
// futures, and waits for room, for a name and for an exit. A server that has deferred a
// reply is not waited for.
//
// # Casts do not vanish
//
// A cast that no server will start is logged, without its request, and counted in
// [xtc.Stats]. A handler that wraps its context and casts again makes a chain, which keeps
// the values of its first 32 and last 32 wrappings, and all of [WithMetadata]. So does a
// chain of [Method.Go] under [context.WithoutCancel].
package svr
