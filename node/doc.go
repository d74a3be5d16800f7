// Package node joins loops over framed connections, so that the PID of a process on
// another loop, in another program or on another machine works as a local one does.
// Packages xproc and cluster are built on it; use it directly to bring your own
// connections.
//
// Sends, calls and casts, links, monitors, Stop, Kill and Wait all cross a [Link], in
// both directions, and so do the PIDs inside values. A send that succeeds has been
// accepted. Messages between two nodes arrive in order and with no gap, or else the
// link breaks, and every link and monitor across it fires with [xtc.ErrNodeDown].
//
// Bytes cross as they are. Values go through a [Codec]: those of a method need no
// registration, and those for SendValue are listed in an [Encoding].
//
// Each receiver has a window, the size of its mailbox, for each link. When that is full
// its senders get [xtc.ErrFull] or wait, and nobody else is held up.
//
// A peer can reach every named process and every PID that has left the loop, and can
// kill them. Link only to those that you trust, and authenticate them with TLS.
package node
