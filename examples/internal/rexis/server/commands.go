package server

import (
	"bytes"
	"fmt"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
)

// A command takes from least to most arguments after its name. It is either an
// operation at the shard of its first argument, or else run by the client.
type command struct {
	least, most int
	op          operation
	run         func(c *client, args [][]byte)
	subscribed  bool // it is allowed while the client has subscriptions
}

const many = resp.MaxArgs

var commands = map[string]*command{
	"ping":   {most: many, run: (*client).ping, subscribed: true},
	"quit":   {most: many, run: func(c *client, _ [][]byte) { c.last(okay) }, subscribed: true},
	"echo":   {least: 1, most: 1, run: func(c *client, args [][]byte) { c.bulk(args[0]) }},
	"config": {least: 1, most: many, run: (*client).config},

	"get":    {least: 1, most: 1, op: (*table).get},
	"set":    {least: 2, most: many, op: (*table).set},
	"incr":   {least: 1, most: 1, op: (*table).incr},
	"mget":   {least: 1, most: many, run: (*client).mget},
	"del":    {least: 1, most: many, run: summed((*table).del)},
	"exists": {least: 1, most: many, run: summed((*table).exists)},
	"expire": {least: 2, most: many, op: (*table).expire},
	"ttl":    {least: 1, most: 1, op: (*table).ttl},

	"lpush":  {least: 2, most: many, op: push(front)},
	"rpush":  {least: 2, most: many, op: push(back)},
	"lpop":   {least: 1, most: many, op: pop("lpop", front)},
	"rpop":   {least: 1, most: many, op: pop("rpop", back)},
	"lrange": {least: 3, most: 3, run: (*client).lrange},

	"hset": {least: 3, most: many, op: (*table).hset},
	"hget": {least: 2, most: 2, op: (*table).hget},
	"hdel": {least: 2, most: many, op: (*table).hdel},

	"subscribe":   {least: 1, most: many, run: (*client).subscribe, subscribed: true},
	"unsubscribe": {most: many, run: (*client).unsubscribe, subscribed: true},
	"publish":     {least: 2, most: 2, run: (*client).publish},
}

func (c *client) dispatch(words [][]byte) {
	var room keyword
	name, args := room.lower(words[0]), words[1:]
	cmd := commands[string(name)]
	fits := cmd != nil && cmd.least <= len(args) && len(args) <= cmd.most
	if fits && cmd.op != nil && len(c.channels) == 0 {
		c.submit(cmd.op, args[0], args[1:])
		return
	}
	switch c.settle(); {
	case c.done:
	case string(name) == "post" || string(name) == "host:":
		c.done = true // a web page is making a browser talk to us
	case cmd == nil:
		c.reply(errUnknown(words[0], args))
	case !fits:
		c.reply(errArity(string(name)))
	case len(c.channels) > 0 && !cmd.subscribed:
		c.reply(failure("ERR Can't execute '" + string(name) +
			"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"))
	default:
		cmd.run(c, args)
	}
}

// A keyword has room for more than the longest name of a command or an option.
type keyword [16]byte

func (k *keyword) lower(word []byte) []byte {
	n := copy(k[:], word)
	for i, c := range k[:n] {
		if 'A' <= c && c <= 'Z' {
			k[i] += 'a' - 'A'
		}
	}
	return k[:n]
}

const maxQuote = 128

// quoted returns what Redis shows of a client's word in an error.
func quoted(word []byte, most int) []byte {
	word, _, _ = bytes.Cut(word[:min(len(word), most)], []byte{0})
	return word
}

func errUnknown(name []byte, args [][]byte) reply {
	var list []byte
	for ; len(args) > 0 && len(list) < maxQuote; args = args[1:] {
		list = fmt.Appendf(list, "'%s' ", quoted(args[0], maxQuote-len(list)))
	}
	return failure(fmt.Sprintf("ERR unknown command '%s', with args beginning with: %s", quoted(name, maxQuote), list))
}

// summed makes a command that adds up op over its keys.
func summed(op operation) func(*client, [][]byte) {
	return func(c *client, keys [][]byte) {
		total := integer(0)
		for _, key := range keys {
			c.submit(op, key, nil)
			c.execute(func(_ *client, r reply) {
				if total.n += r.n; r.kind == resp.Error {
					total = r
				}
			})
		}
		if !c.done {
			c.reply(total)
		}
	}
}

func (c *client) mget(keys [][]byte) {
	c.reply(opening(len(keys)))
	for _, key := range keys {
		c.submit((*table).getString, key, nil)
	}
}

// lrange settles at once, so that a batch holds one copy of a list at most.
func (c *client) lrange(args [][]byte) {
	c.submit((*table).lrange, args[0], args[1:])
	c.settle()
}

func (c *client) ping(args [][]byte) {
	switch {
	case len(args) > 1:
		c.reply(errArity("ping"))
	case len(c.channels) > 0:
		c.reply(opening(2))
		c.bulk([]byte("pong"))
		c.bulk(bytes.Join(args, nil))
	case len(args) == 1:
		c.bulk(args[0])
	default:
		c.reply(reply{kind: resp.Status, text: "PONG"})
	}
}

// config tells redis-benchmark, which asks, that nothing is written to disk.
func (c *client) config(args [][]byte) {
	var room keyword
	if len(args) != 2 || string(room.lower(args[0])) != "get" {
		c.reply(failure("ERR only CONFIG GET with one name is supported"))
		return
	}
	value, ok := map[string]string{"save": "", "appendonly": "no"}[string(room.lower(args[1]))]
	if !ok {
		c.reply(array(nil))
		return
	}
	c.reply(opening(2))
	c.bulk(args[1])
	c.bulk([]byte(value))
}
