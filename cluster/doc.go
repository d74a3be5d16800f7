// Package cluster joins the loops of several machines. Who is a member, who is dead and
// who holds a name is decided by etcd. Messages go directly between the nodes, by
// package node over mutual TLS, on links that are dialled when first needed.
//
// [Run] is the main of a service that is a node, and [Join] makes any loop one. The rest is ways to find a process:
//
//   - [Cluster.Register] gives a process a name that is unique in the cluster.
//   - [Cluster.Singleton] runs a process on one node, and on another if that one fails.
//   - [Cluster.Entities] starts a process for each key that is asked for, on some node.
//   - [Cluster.Group] sends to many, with one copy for each node.
//
// Unless a node dies or a link breaks, every call and cast that is accepted for a name or an entity
// is handled once, in its sender's order, through any restart, move, [Cluster.Drain] or shutdown.
// Package clustertest runs several nodes in a simulation.
//
// # Leases
//
// A node is a member for as long as it renews a lease. One that cannot stops the holders
// of its names, singletons and entities with [ErrLeaseLost] before the lease can run
// out, and joins again as a new incarnation with a new ID. PIDs that crossed to or from
// the old one stay dead, so keep a [proc.Addr] rather than a PID.
//
// A program that is paused cannot stop anything in time. Whatever a singleton or an
// entity writes to must therefore check its [Token].
package cluster
