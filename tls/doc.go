// Package xtls secures the connections of package xnet with [crypto/tls].
//
// [Dial], [Client] and [Server] return an [xnet.Conn], and [Listen] an
// [xnet.Listener] that accepts them, always with the handshake done. Frames,
// pumps and [xnet.Server] work on them as on any other.
//
// A [tls.Config] means what it does to crypto/tls, so a client verifies the
// server's certificate and name unless told not to. This package sets nothing
// in it, though crypto/tls keeps a server's session ticket keys there.
//
// A stream ends with [io.EOF] only if the peer said so with close_notify. Any
// other end matches [io.ErrUnexpectedEOF] or is the socket's own error.
//
// With [WithKernel], Linux encrypts and decrypts the records where it can, and
// [xnet.Conn.SendFile] then keeps a file out of user space.
package xtls
