// Package xnet is sockets and frames. A frame is a 4-byte big-endian length and
// then that many bytes of payload, which is Erlang's {packet,4}.
//
// [Dial], [Listener.Accept] and [Wrap] give a [Conn]. A goroutine reads it with
// [Conn.RecvFrame]. A process can instead have [Conn.Pump] move each frame into
// its mailbox, beside its other mail; on Linux an idle pumped connection holds
// no goroutine and no buffer. A [Server] runs one process per connection.
//
// [Conn.SendFrame] and [Conn.SendFramev] lend the caller's bytes to the kernel
// and wait. [Conn.SendFrameOwned] takes a buffer over and queues it, so that
// many frames leave in one system call. No send copies a payload of over 256 bytes.
//
// For other protocols, [Conn.PumpRaw] and [Conn.WriteOwned] do the same with the
// raw stream.
//
// [Conn.SendFile] and [Relay] move bytes from a file or another socket inside the
// kernel where they can, and copy them where they cannot.
//
// [ListenPacket] gives a [PacketConn] for UDP. A Unix connection also has
// [Conn.PeerCred], and passes descriptors with [Conn.SendFrameFDs].
//
// Every wait ends with its context, and with the Kill of the process that the
// context comes from.
package xnet
