package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/xtc"
)

const chunk = 64 << 10 // the largest frame that publish makes

var errCut = errors.New("the broker closed the connection early")

// connect returns once the broker has accepted the role.
func connect(ctx context.Context, addr string, role byte, topic string) (*xnet.Conn, error) {
	c, err := xnet.Dial(ctx, "tcp", addr, xnet.WithMaxFrame(maxFrame))
	if err != nil {
		return nil, err
	}
	if err = c.SendFrame(ctx, hello(role, topic)); err == nil {
		err = awaitOK(ctx, c)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// next receives a frame, and turns the broker's refusal into an error.
func next(ctx context.Context, c *xnet.Conn) (xtc.Buf, error) {
	b, err := c.RecvFrame(ctx)
	switch {
	case err != nil && ctx.Err() == nil:
		return b, fmt.Errorf("%w: %w", errCut, err)
	case err == nil && kind(b.Bytes()) == kindError:
		defer b.Release()
		return xtc.Buf{}, fmt.Errorf("the broker says %q", b.Bytes()[1:])
	}
	return b, err
}

func awaitOK(ctx context.Context, c *xnet.Conn) error {
	b, err := next(ctx, c)
	defer b.Release()
	if err == nil && kind(b.Bytes()) != kindOK {
		return unexpected(b)
	}
	return err
}

func unexpected(b xtc.Buf) error {
	return fmt.Errorf("unexpected frame of kind %q from the broker", kind(b.Bytes()))
}

// publish sends all of r, a message for each read, and then the end mark. It
// returns when the broker has passed everything on.
func publish(ctx context.Context, c *xnet.Conn, r io.Reader) (total int64, err error) {
	for err == nil {
		var n int
		n, err = publishOne(ctx, c, r)
		total += int64(n)
	}
	if err != io.EOF {
		return total, err
	}
	if err := c.SendFrame(ctx, []byte{kindEnd}); err != nil {
		return total, err
	}
	if err := c.CloseWrite(ctx); err != nil {
		return total, err
	}
	return total, awaitOK(ctx, c)
}

// publishOne reads into the buffer that will be handed to the kernel.
func publishOne(ctx context.Context, c *xnet.Conn, r io.Reader) (int, error) {
	b := xtc.AllocUncleared(chunk)
	b.Bytes()[0] = kindMessage
	n, err := r.Read(b.Bytes()[1:])
	b = b.Slice(0, 1+n)
	defer b.Release()
	if n > 0 {
		if err := c.SendFrameOwned(ctx, b); err != nil {
			return 0, err
		}
	}
	return n, err
}

// consume writes the messages of one stream to w, up to its end mark.
func consume(ctx context.Context, c *xnet.Conn, w io.Writer) (total int64, err error) {
	for end := false; !end && err == nil; {
		var b xtc.Buf
		if b, err = next(ctx, c); err != nil {
			break
		}
		switch kind(b.Bytes()) {
		case kindMessage:
			var n int
			n, err = w.Write(b.Bytes()[1:])
			total += int64(n)
		case kindEnd:
			end = true
		default:
			err = unexpected(b)
		}
		b.Release()
	}
	return total, err
}
