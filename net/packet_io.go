package xnet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// What the 16-bit lengths of IP and UDP leave for a payload.
	maxDatagram4 = 65507
	maxDatagram6 = 65527
	anyDatagram  = 64 << 10

	batchDatagrams = 64 // datagrams in one system call
)

var errTruncated = fmt.Errorf("xnet: datagram truncated to fit the buffer: %w", xtc.ErrTooLarge)

// A Packet is one datagram of a batch, in the caller's memory.
type Packet struct {
	Data []byte         // what to send, or the room to receive into
	Addr netip.AddrPort // where it goes, or where it came from

	// A receive sets these, and a send ignores them.
	N         int  // the datagram is Data[:N]
	Truncated bool // it was longer than Data, and the rest is lost

	_ struct{}
}

// SendTo sends b, which may be empty, as one datagram. Success means that the
// kernel has taken it, not that it will arrive.
//
// A datagram of over 65,507 bytes (65,527 to an IPv6 address), or over a lower
// limit of the system's, gives [xtc.ErrTooLarge]. An address with no port, or of
// a family that c cannot reach, gives [xtc.ErrInvalid].
func (c *PacketConn) SendTo(ctx context.Context, b []byte, to netip.AddrPort) error {
	_, err := c.SendBatch(ctx, []Packet{{Data: b, Addr: to}})
	return err
}

// SendBatch is [PacketConn.SendTo] for each packet in turn; on Linux up to 64
// leave in one system call. It returns how many were sent. If that is not all,
// the error is that of batch[n].
func (c *PacketConn) SendBatch(ctx context.Context, batch []Packet) (n int, err error) {
	c.cfg.simEnter("send datagrams")
	if err := c.lock(ctx, outbound, nil); err != nil {
		return 0, err
	}
	defer c.unlock(outbound)
	for n < len(batch) {
		g := c.watch(ctx, outbound)
		sent, err := c.sendSome(g, batch[n:])
		n += sent
		if _, err = g.finish(err); err != nil {
			return n, datagramSendError(err)
		}
	}
	return n, nil
}

// sendSome sends the first datagram at least, unless it fails.
func (c *PacketConn) sendSome(g *ioWatch, batch []Packet) (int, error) {
	if b := &c.sides[outbound].batch; c.raw != nil {
		n := 0
		for _, p := range batch[:min(len(batch), batchDatagrams)] {
			if c.checkPacket(p) != nil || !b.AddTo(p.Data, p.Addr, c.addr.Addr().Is6()) {
				break
			}
			n++
		}
		if n > 0 {
			return b.Send(c.raw, g)
		}
	}
	if err := c.checkPacket(batch[0]); err != nil {
		return 0, err
	}
	g.Blocking()
	if _, err := c.sock.WriteToUDPAddrPort(batch[0].Data, unmapped(batch[0].Addr)); err != nil {
		return 0, err
	}
	return 1, nil
}

// checkPacket returns why p cannot be sent, so that every system gives the same answer.
func (c *PacketConn) checkPacket(p Packet) error {
	ip, limit := p.Addr.Addr().Unmap(), maxDatagram6
	if ip.Is4() {
		limit = maxDatagram4
	}
	switch own := c.addr.Addr(); {
	case !ip.IsValid() || p.Addr.Port() == 0:
		return errs.Invalidf("xnet: destination %q lacks an address or a port", p.Addr)
	case ip.Is4() != own.Is4() && (own.Is4() || !c.dual):
		return errs.Invalidf("xnet: a socket on %v cannot reach %v", c.addr, p.Addr)
	case len(p.Data) > limit:
		return fmt.Errorf("xnet: datagram of %d bytes, limit %d: %w", len(p.Data), limit, xtc.ErrTooLarge)
	}
	return nil
}

func datagramSendError(err error) error {
	const wsaEMSGSIZE = 10040 // Windows has its own number
	if errors.Is(err, syscall.EMSGSIZE) || errors.Is(err, syscall.Errno(wsaEMSGSIZE)) {
		return fmt.Errorf("%w: %w", xtc.ErrTooLarge, err)
	}
	return packetError(err)
}

// RecvFrom waits for a datagram and receives it into b. If it is longer than b,
// RecvFrom returns the part that fits and the sender, with [xtc.ErrTooLarge].
// While c is pumped, it gives [xtc.ErrInvalid].
func (c *PacketConn) RecvFrom(ctx context.Context, b []byte) (n int, from netip.AddrPort, err error) {
	one := []Packet{{Data: b}}
	if _, err = c.RecvBatch(ctx, one); one[0].Truncated {
		err = errTruncated
	}
	return one[0].N, one[0].Addr, err
}

// RecvBatch waits for one datagram, and on Linux takes with it those that have
// arrived already, up to 64. It fills batch[:n], where n is 0 only with an error.
// A datagram that does not fit is no error here: it has Truncated set.
func (c *PacketConn) RecvBatch(ctx context.Context, batch []Packet) (n int, err error) {
	c.cfg.simEnter("receive datagrams")
	if len(batch) == 0 {
		return 0, errs.Invalidf("xnet: no room in the batch")
	}
	if err := c.lock(ctx, inbound, nil); err != nil {
		return 0, err
	}
	defer c.unlock(inbound)
	if len(c.held) == 0 {
		return c.recvSome(ctx, batch)
	}
	h := c.held[0]
	c.held = c.held[1:]
	batch[0].fill(h.data.Bytes(), h.from)
	h.data.Release()
	return 1, nil
}

func (p *Packet) fill(data []byte, from netip.AddrPort) {
	p.N, p.Addr, p.Truncated = copy(p.Data, data), unmapped(from), len(data) > len(p.Data)
}

// recvSome reads from the socket, for the one reader.
func (c *PacketConn) recvSome(ctx context.Context, batch []Packet) (n int, err error) {
	g := c.watch(ctx, inbound)
	if b := &c.sides[inbound].batch; c.raw != nil {
		for _, p := range batch[:min(len(batch), batchDatagrams)] {
			b.Add(p.Data)
		}
		n, err = b.Recv(c.raw, g)
		for i := range n {
			batch[i].N, batch[i].Addr, batch[i].Truncated = b.Result(i)
		}
	} else {
		g.Blocking()
		if err = c.recvOne(&batch[0]); err == nil {
			n = 1
		}
	}
	_, err = g.finish(err)
	return n, packetError(err)
}

// recvOne is the portable read.
func (c *PacketConn) recvOne(p *Packet) error {
	if c.flagged != nil {
		n, _, flags, from, err := c.flagged.ReadMsgUDPAddrPort(p.Data, nil)
		if err == nil {
			p.N, p.Addr, p.Truncated = n, unmapped(from), flags&poll.MsgTrunc != 0
		}
		return err
	}
	if len(p.Data) >= maxDatagram6 {
		n, from, err := c.sock.ReadFromUDPAddrPort(p.Data)
		p.N, p.Addr, p.Truncated = n, unmapped(from), false
		return err
	}
	if c.spare == nil {
		c.spare = make([]byte, anyDatagram)
	}
	n, from, err := c.sock.ReadFromUDPAddrPort(c.spare)
	if err == nil {
		p.fill(c.spare[:n], from)
	}
	return err
}
