package server

import (
	"bytes"
	"fmt"

	"github.com/goxtc/goxtc/examples/rexis/resp"
)

// A command takes from least to most arguments after its name.
type command struct {
	least, most int
	run         func(c *client, args [][]byte)
	subscribed  bool // it is allowed while the client has subscriptions
}

const many = resp.MaxArgs

var commands = map[string]*command{
	"ping":   {0, many, (*client).ping, true},
	"quit":   {0, many, func(c *client, _ [][]byte) { c.last(okay) }, true},
	"echo":   {1, 1, func(c *client, args [][]byte) { c.bulk(args[0]) }, false},
	"config": {1, many, (*client).config, false},

	"get":    {1, 1, onKey((*table).get), false},
	"set":    {2, many, onKey((*table).set), false},
	"incr":   {1, 1, onKey((*table).incr), false},
	"mget":   {1, many, (*client).mget, false},
	"del":    {1, many, summed((*table).del), false},
	"exists": {1, many, summed((*table).exists), false},
	"expire": {2, many, onKey((*table).expire), false},
	"ttl":    {1, 1, onKey((*table).ttl), false},

	"lpush":  {2, many, onKey(push(front)), false},
	"rpush":  {2, many, onKey(push(back)), false},
	"lpop":   {1, many, onKey(pop("lpop", front)), false},
	"rpop":   {1, many, onKey(pop("rpop", back)), false},
	"lrange": {3, 3, onKey((*table).lrange), false},

	"hset": {3, many, onKey((*table).hset), false},
	"hget": {2, 2, onKey((*table).hget), false},
	"hdel": {2, many, onKey((*table).hdel), false},

	"subscribe":   {1, many, (*client).subscribe, true},
	"unsubscribe": {0, many, (*client).unsubscribe, true},
	"publish":     {2, 2, (*client).publish, false},
}

func (c *client) dispatch(words [][]byte) {
	var room keyword
	name, args := room.lower(words[0]), words[1:]
	switch cmd := commands[string(name)]; {
	case cmd == nil && (string(name) == "post" || string(name) == "host:"):
		c.done = true // a web page is making a browser talk to us
	case cmd == nil:
		c.reply(errUnknown(words[0], args))
	case len(args) < cmd.least || len(args) > cmd.most:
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

// onKey makes a command whose first argument is its only key.
func onKey(op operation) func(*client, [][]byte) {
	return func(c *client, args [][]byte) { c.reply(c.call(op, args[0], args[1:])) }
}

// summed makes a command that adds up op over its keys.
func summed(op operation) func(*client, [][]byte) {
	return func(c *client, keys [][]byte) {
		var sum int64
		for _, key := range keys {
			r := c.call(op, key, nil)
			if r.kind == resp.Error {
				c.reply(r)
				return
			}
			sum += r.n
		}
		c.reply(integer(sum))
	}
}

func (c *client) mget(keys [][]byte) {
	c.reply(opening(len(keys)))
	for i := 0; i < len(keys) && !c.done; i++ {
		r := c.call((*table).get, keys[i], nil)
		if r.text == errType.text {
			r = null
		}
		c.reply(r)
	}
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
