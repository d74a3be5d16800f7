// Package placement carries requests to the names and entities of a cluster, and runs those
// entities. It is all that package cluster uses of the runtime's insides. Who holds what is
// decided there.
//
// # Words
//
//   - A claim is one node's hold on a name, or on some shards of a kind of entity. etcd gives
//     each a revision, so the claims on one shard form a line, oldest first.
//   - A shard is open in a claim while that may start entities in it. It closes once, for
//     good. The entities that were running stay until they exit.
//   - A claim passes a request if the shard is closed and has no entity for the key.
//   - A stream is what one node has accepted for one destination, and no server has yet taken.
//
// # One holder
//
// A [Router] offers a key to the oldest claim, and to the next only when that has passed it or
// is gone from etcd. A claim that has passed a key will never run it again. So a key starts
// under a claim only after it has ended under all older ones, and a new owner needs to know
// nothing of what the old one still runs.
//
// # No loss, and order
//
// A request stays in its stream until its server takes it from the mailbox. While the shard is
// open, the [Table] keeps what an entity exits with, and gives it to the next. Otherwise it
// passes that request and every later one. The stream then waits to hear of all that it has
// sent, and sends what is left, in order, to the next claim. Nothing is forwarded, so a node
// that has passed everything can go.
//
// # Locks
//
// The graph of waits comes first, then a Router's lock, then its Directory's, then a Table's.
// Mail is delivered and answered with none held: one goroutine at a time does that for a stream
// or a slot, and others leave their work to it.
package placement
