package server

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/xtc"
)

var errSlow = errors.New("rexis: a subscriber has too much unsent output")

func (c *client) channel(name string) pg.Group {
	return pg.Named(c.p.Loop(), "rexis.channel."+name)
}

// subscriptionCost allows for the group, and for the name there and here.
func subscriptionCost(name string) int64 { return 512 + 2*int64(len(name)) }

func (c *client) subscribe(names [][]byte) {
	if c.channels == nil {
		c.channels = map[string]bool{}
	}
	for _, word := range names {
		if name := string(word); !c.channels[name] {
			if !c.memory.take(subscriptionCost(name)) {
				c.reply(errMemory)
				return
			}
			c.channels[name] = true
			_ = c.channel(name).Join(c.p.Self()) // fails only for a process that has exited
		}
		c.confirm("subscribe", bulk(slices.Clone(word)))
	}
}

func (c *client) unsubscribe(words [][]byte) {
	var names []string
	for _, word := range words {
		names = append(names, string(word))
	}
	if names == nil {
		names = slices.Sorted(maps.Keys(c.channels))
	}
	if names == nil {
		c.confirm("unsubscribe", null)
	}
	for _, name := range names {
		c.drop(name)
		c.confirm("unsubscribe", bulk([]byte(name)))
	}
	if len(c.channels) == 0 {
		c.channels = nil
	}
}

func (c *client) drop(name string) {
	if c.channels[name] {
		delete(c.channels, name)
		c.channel(name).Leave(c.p.Self())
		c.memory.give(subscriptionCost(name))
	}
}

func (c *client) confirm(what string, channel reply) {
	c.reply(opening(3))
	c.bulk([]byte(what))
	c.reply(channel)
	c.reply(integer(len(c.channels)))
}

// publish never waits. A subscriber that has no room is dropped, as by Redis,
// rather than go on with a gap.
func (c *client) publish(args [][]byte) {
	message := resp.AppendBulk(resp.AppendNumber(xtc.Buf{}, resp.Array, 3), []byte("message"))
	message = resp.AppendBulk(resp.AppendBulk(message, args[0]), args[1])
	report := c.channel(string(args[0])).SendOwned(c.p, message)
	for _, f := range report.Failed {
		if errors.Is(f.Err, xtc.ErrFull) {
			f.PID.Stop(errSlow)
		}
	}
	c.reply(integer(report.Sent))
}

// deliver passes a published message on, unless it has crossed an UNSUBSCRIBE: the
// client would then take it for the reply to its next command.
func (c *client) deliver(message xtc.Buf) {
	parser := resp.Parser{Max: math.MaxInt32}
	if words, _, _ := parser.Parse(message.Bytes()); len(words) == 3 && c.channels[string(words[1])] {
		c.send(message)
	} else {
		message.Release()
	}
}
