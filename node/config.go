package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultTimeout  = 10 * time.Second
	minTimeout      = 10 * time.Millisecond
	defaultMaxFrame = 16 << 20
	minMaxFrame     = 1 << 20
	maxName         = 255
)

var (
	// ErrProtocol means that a peer sent what the protocol does not allow. It ends
	// the link.
	ErrProtocol = errors.New("node: protocol violation")

	// ErrRefused means that a handshake failed for the peer's version, its codec or
	// [Config.Admit], on either side.
	ErrRefused = errors.New("node: link refused")

	// ErrCannotCross means that a value cannot be encoded, or its receiver cannot decode
	// it. The error that wraps it names the type and the field.
	ErrCannotCross = errors.New("node: value cannot cross")
)

// An ID names one incarnation of a node. It is never zero, and never used again.
type ID uint64

// String returns 16 hexadecimal digits.
func (id ID) String() string { return fmt.Sprintf("%016x", uint64(id)) }

// A Peer is a node as it introduces itself.
type Peer struct {
	_    struct{}
	ID   ID
	Name string
}

// String returns the quoted name and the ID.
func (p Peer) String() string {
	if p.Name == "" {
		return p.ID.String()
	}
	return fmt.Sprintf("%q (%v)", p.Name, p.ID)
}

// A Conn carries frames in order, as an *xnet.Conn does. One send and one receive are
// under way at a time, and Close must end both.
//
// If it has the method Received() uint64, a count of the bytes read that does not wait, then
// part of a frame is a sign of life. Otherwise only a whole one is.
type Conn interface {
	SendFramev(ctx context.Context, pieces ...[]byte) error
	RecvFrame(ctx context.Context) (xtc.Buf, error)
	Close() error
}

// Config describes a node. The zero Config works.
type Config struct {
	_ struct{}

	// Name is for people to read, and has at most 255 bytes.
	Name string

	// ID is random if zero.
	ID ID

	Encoding Encoding

	// Dial, if set, connects to a node that is needed and has no link. The other end
	// gives the connection to [Node.Accept]. Mail waits meanwhile. After a failure the
	// next try is put off, by up to a second. In a simulation, ctx leads xnet.Dial to the
	// simulated network.
	Dial func(ctx context.Context, id ID) (Conn, error)

	// Via, for a node without Dial, names the peer that passes on what is for the nodes
	// that this one has no link to.
	Via ID

	// Admit, if set, is asked about each peer during the handshake, on both sides. The
	// text of its error goes to the peer.
	Admit func(ctx context.Context, peer Peer, c Conn) error

	// Timeout is how long a handshake may take, and how long a peer may be silent. A peer
	// whose bytes keep arriving is not, however long its frame takes. The default is 10 s.
	Timeout time.Duration

	// MaxFrame limits a message with its header, and must not be more than the
	// connections allow. The default is 16 MiB, as theirs is, and the least is 1 MiB.
	MaxFrame int
}

func (c *Config) complete(l *core.Loop) error {
	c.Timeout, c.MaxFrame = cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.MaxFrame, defaultMaxFrame)
	switch {
	case len(c.Name) > maxName:
		return invalid("Name has %d bytes, limit %d", len(c.Name), maxName)
	case c.Timeout < minTimeout:
		return invalid("Timeout %v is under %v", c.Timeout, minTimeout)
	case c.MaxFrame < minMaxFrame || c.MaxFrame > math.MaxInt32:
		return invalid("MaxFrame %d is not from %d to %d", c.MaxFrame, minMaxFrame, math.MaxInt32)
	case c.Via != 0 && c.Dial != nil:
		return invalid("Via and Dial are both set")
	}
	if c.ID == 0 {
		c.ID = ID(l.Rand() | 1)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return errs.Invalidf("node: "+format, args...)
}

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}
