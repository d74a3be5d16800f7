package node

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

const magic = "XTCN"

// The versions of the protocol that this release speaks. A link uses the newest that both ends
// do, so a release that adds one and keeps the last can be rolled out node by node.
const (
	oldestVersion = 2
	newestVersion = 2
)

// The status of a hello.
const (
	statusOK      = iota
	statusRefused // its text says why
	statusCrossed // the nodes dialled each other, and the other dial is the one to keep
)

var (
	errCrossed  = fmt.Errorf("%w: the nodes dialled each other", ErrRefused)
	errReplaced = errors.New("the peer has connected anew")
)

// A hello is the first frame each way.
type hello struct {
	Peer
	status   byte
	loop     uint64 // what the text of its own PIDs begins with
	seeks    ID     // the node that a dial is for, or zero
	serial   uint64 // later hellos of a node have greater ones
	timeout  time.Duration
	maxFrame int
	codec    string
	text     string
}

func (n *Node) hello(serial uint64) hello {
	return hello{
		Peer: Peer{ID: n.cfg.ID, Name: n.cfg.Name}, loop: n.loop.ID(), serial: serial,
		timeout: n.cfg.Timeout, maxFrame: n.cfg.MaxFrame, codec: n.enc.codec.Name(),
	}
}

func (h hello) encode() []byte {
	b := append([]byte(magic), oldestVersion, newestVersion, h.status)
	b = binary.BigEndian.AppendUint64(b, uint64(h.ID))
	b = binary.BigEndian.AppendUint64(b, h.loop)
	b = binary.BigEndian.AppendUint64(b, uint64(h.seeks))
	for _, v := range []uint64{h.serial, uint64(h.timeout), uint64(h.maxFrame)} {
		b = binary.AppendUvarint(b, v)
	}
	return appendBytes(appendBytes(appendBytes(b, h.Name), h.codec), clip(h.text))
}

// parseHello ignores what follows the fields that it knows.
func parseHello(frame []byte) (h hello, err error) {
	p := parser{rest: frame}
	if string(p.take(uint64(len(magic)))) != magic {
		return h, violation("%.16q does not begin a handshake", frame)
	}
	if oldest, newest := p.byte(), p.byte(); p.err == nil && max(oldest, oldestVersion) > min(newest, newestVersion) {
		return h, fmt.Errorf("%w: protocol versions %d to %d and %d to %d have none in common",
			ErrRefused, oldest, newest, oldestVersion, newestVersion)
	}
	h.status, h.ID, h.loop, h.seeks, h.serial = p.byte(), ID(p.fixed()), p.fixed(), ID(p.fixed()), p.number(anyNumber)
	h.timeout, h.maxFrame = time.Duration(p.number(anyNumber)), int(p.number(1<<31-1))
	h.Name, h.codec, h.text = string(p.bytes(maxName)), string(p.bytes(maxName)), string(p.bytes(maxText))
	if h.status > statusCrossed || h.status == statusOK && (h.ID == 0 || h.loop == 0 || h.timeout < minTimeout || h.maxFrame < minMaxFrame) {
		p.fail("a handshake with a status, ID or limit out of range")
	}
	return h, p.err
}

func recvHello(ctx context.Context, c Conn) (hello, error) {
	frame, err := c.RecvFrame(ctx)
	if err != nil {
		return hello{}, err
	}
	defer frame.Release()
	return parseHello(frame.Bytes())
}

func refusedBy(text string) error { return fmt.Errorf("%w: the peer says %q", ErrRefused, text) }

// checkHello says why the sender of h cannot have a link.
func (n *Node) checkHello(ctx context.Context, h hello, c Conn) error {
	switch codec := n.enc.codec.Name(); {
	case h.status == statusCrossed:
		return errCrossed
	case h.status == statusRefused:
		return refusedBy(h.text)
	case h.ID == n.cfg.ID:
		return fmt.Errorf("%w: both nodes have the ID %v", ErrRefused, h.ID)
	case h.seeks != 0 && h.seeks != n.cfg.ID: // before it can replace the link that is meant for this one
		return fmt.Errorf("%w: node %v is not here", ErrRefused, h.seeks)
	case h.codec != codec:
		return fmt.Errorf("%w: codec %q is not %q", ErrRefused, h.codec, codec)
	case n.cfg.Admit != nil:
		if err := n.cfg.Admit(ctx, h.Peer, c); err != nil {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
	}
	return nil
}

// greet is the half of the handshake that speaks first.
func (n *Node) greet(ctx context.Context, c Conn, serial uint64, seeks ID) (hello, error) {
	own := n.hello(serial)
	own.seeks = seeks
	if err := c.SendFramev(ctx, own.encode()); err != nil {
		return hello{}, err
	}
	peer, err := recvHello(ctx, c)
	if err != nil {
		return peer, err
	}
	if peer.status == statusOK && seeks != 0 && peer.ID != seeks {
		err = fmt.Errorf("%w: node %v answered", ErrRefused, peer.Peer)
	} else {
		err = n.checkHello(ctx, peer, c)
	}
	if err != nil && peer.status == statusOK { // the peer has a link by now
		_ = c.SendFramev(ctx, ends{}.appendHead(nil, &record{kind: kindBye, reason: n.encodeReason(err)}))
	}
	return peer, err
}

// Connect makes c a link to the node that calls [Node.Accept] at its other end. It
// takes c over, and closes it if the handshake fails. The link replaces any other to
// that node, so only one side should connect; it does not end with ctx.
func (n *Node) Connect(ctx context.Context, c Conn) (*Link, error) {
	return n.handshake(ctx, c, func(ctx context.Context) (*link, error) {
		peer, err := n.greet(ctx, c, n.hellos.Add(1), 0)
		if err != nil {
			return nil, err
		}
		return n.route(peer.ID).attach(ctx, c, peer, false)
	})
}

// Accept is the other end of [Node.Connect] or of [Config.Dial]. Of two nodes that dial
// each other at once, one has its connection refused, before any mail has crossed.
func (n *Node) Accept(ctx context.Context, c Conn) (*Link, error) {
	return n.handshake(ctx, c, func(ctx context.Context) (l *link, err error) {
		peer, err := recvHello(ctx, c)
		if err == nil {
			err = n.checkHello(ctx, peer, c)
		}
		if err == nil {
			l, err = n.route(peer.ID).attach(ctx, c, peer, true)
		}
		if errors.Is(err, ErrRefused) {
			refusal := hello{status: statusRefused, text: err.Error()} // and nothing about this node
			if errors.Is(err, errCrossed) {
				refusal.status = statusCrossed
			}
			_ = c.SendFramev(ctx, refusal.encode())
		}
		return l, err
	})
}

func (n *Node) handshake(ctx context.Context, c Conn, half func(context.Context) (*link, error)) (*Link, error) {
	if c == nil {
		return nil, invalid("nil Conn")
	}
	ctx, cancel := context.WithTimeout(ctx, n.cfg.Timeout)
	defer cancel()
	l, err := half(ctx)
	if err != nil {
		_ = c.Close()
		return nil, fmt.Errorf("node: handshake: %w", err)
	}
	return (*Link)(l), nil
}

// attach gives c to the link that is being dialled, or to a new one.
func (rt *route) attach(ctx context.Context, c Conn, peer hello, answer bool) (*link, error) {
	for {
		rt.node.loop.SimEnter("", nil)
		l, old, err := rt.tryAttach(c, peer, answer)
		if old == nil {
			return l, err
		}
		old.abort(errReplaced)
		if err := old.notified.wait(ctx, rt.node.loop, "the old link to end"); err != nil {
			return nil, err
		}
	}
}

// tryAttach returns old if that must end first.
func (rt *route) tryAttach(c Conn, peer hello, answer bool) (l, old *link, err error) {
	n := rt.node
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch l = rt.link; {
	case l == nil:
		if l, err = rt.newLink(); err != nil {
			return nil, nil, err
		}
	case l.conn != nil && peer.serial < l.peer.serial: // the loser of a crossing, and late
		return nil, nil, errCrossed
	case l.claimed || l.aborted:
		return nil, l, nil
	case answer && n.cfg.ID > peer.ID:
		return nil, nil, errCrossed
	}
	var first []byte
	if answer {
		first = n.hello(n.hellos.Add(1)).encode()
	}
	l.claimed = true
	l.connect(c, peer, first)
	return l, nil, nil
}
