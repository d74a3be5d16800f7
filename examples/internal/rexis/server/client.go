package server

import (
	"errors"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	window      = 4         // reads that may wait in a client's mailbox
	freeInput   = 128 << 10 // of an unfinished request; more counts as memory
	sendAt      = 32 << 10  // of replies, which then go without waiting for the rest
	byReference = 4 << 10   // a value this long is sent from where it is stored
)

// A client is the state of one connection's process.
type client struct {
	*service
	p      *proc.Proc
	conn   *xnet.Conn
	shards *svr.Pool

	parser  resp.Parser
	in, out xtc.Buf
	batch   *batch // while serving
	charged int64  // to the memory budget, for in
	done    bool   // nothing more will be served

	channels map[string]bool
}

func (s *service) client(conn *xnet.Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		c := &client{service: s, p: p, conn: conn, shards: s.pool(p.Loop()), parser: resp.Parser{Max: s.MaxRequest}}
		if !s.clients.take(1) {
			c.reply(failure("ERR max number of clients reached"))
			c.flush()
			return nil, proc.ErrDone
		}
		p.AtExit(c.leave)
		_, err := conn.PumpRaw(p.Self(), window)
		return proc.Handler(c.handle), errors.Join(err, pg.Named(p.Loop(), Clients).Join(p.Self()))
	})
}

func (c *client) leave(error) {
	for name := range c.channels {
		c.drop(name)
	}
	c.in.Release()
	c.out.Release()
	c.memory.give(c.charged)
	c.clients.give(1)
}

func (c *client) handle(_ *proc.Proc, m proc.Msg) error {
	switch m.Value.(type) {
	case *xnet.Conn:
		c.serve(m.Buf)
	case xnet.Closed:
		c.done = true
	default:
		c.deliver(m.Buf)
	}
	if c.done {
		return proc.ErrDone
	}
	return nil
}

// serve answers every request that chunk completes, and keeps what is left.
func (c *client) serve(chunk xtc.Buf) {
	defer c.flush()
	if c.in.Len() == 0 {
		c.in = chunk
	} else {
		c.in = c.in.Append(chunk.Bytes()...)
		chunk.Release()
	}
	rest := c.answer(c.in.Bytes())
	if c.done {
		return
	}
	if used := c.in; len(rest) < used.Len() {
		if c.in = (xtc.Buf{}); len(rest) > 0 {
			c.in = xtc.Clone(rest)
		}
		used.Release()
	}
	if charge := int64(max(0, c.in.Cap()-freeInput)); c.memory.take(charge - c.charged) {
		c.charged = charge
	} else {
		c.last(errMemory)
	}
}

// answer runs the whole requests in data, and returns what follows them.
func (c *client) answer(data []byte) (rest []byte) {
	c.batch = c.batches.Get().(*batch)
	for !c.done {
		args, n, err := c.parser.Parse(data)
		if n == 0 {
			if c.settle(); err != nil {
				c.last(failure("ERR " + err.Error()))
			}
			break
		}
		if data = data[n:]; len(args) > 0 {
			c.dispatch(args)
		}
	}
	c.batches.Put(c.batch)
	c.batch = nil
	return data
}

// last replies and hangs up.
func (c *client) last(r reply) {
	c.reply(r)
	c.done = true
}

func (c *client) reply(r reply) {
	switch {
	case r.kind == resp.Status || r.kind == resp.Error:
		c.out = resp.AppendLine(c.out, r.kind, r.text)
	case r.kind == resp.Bulk && r.n >= 0:
		c.stored(r.bulk)
	default:
		c.out = resp.AppendNumber(c.out, r.kind, r.n)
		for _, item := range r.items {
			c.stored(item)
		}
	}
	c.spill()
}

// stored sends a value that nothing will ever write to, so a long one needs no copy.
func (c *client) stored(value []byte) {
	if len(value) < byReference {
		c.bulk(value)
		return
	}
	c.out = resp.AppendNumber(c.out, resp.Bulk, int64(len(value)))
	c.flush()
	c.send(xtc.Adopt(value))
	c.out = c.out.Append('\r', '\n')
}

func (c *client) bulk(value []byte) {
	c.out = resp.AppendBulk(c.out, value)
	c.spill()
}

func (c *client) spill() {
	if c.out.Len() >= sendAt {
		c.flush()
	}
}

func (c *client) flush() {
	c.send(c.out)
	c.out = xtc.Buf{}
}

// send waits while MaxOutput bytes are unsent, and so stops the client being read.
func (c *client) send(b xtc.Buf) {
	if c.conn.WriteOwned(c.p, b) != nil {
		b.Release()
		c.done = true
	}
}
