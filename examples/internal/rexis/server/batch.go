package server

import (
	"errors"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const batchSize = 32

// A batch is the commands that a client sent in a row for one shard, which gets
// them in one call. Only neighbours are joined: other clients must see a pipeline
// take effect in its order.
type batch struct {
	shard proc.Addr
	jobs  []job
	words [][]byte // the jobs' arguments
}

// A job lends its key and arguments, which lie in the client's input, until the reply.
type job struct {
	op    operation
	key   []byte
	args  [][]byte
	reply reply
	room  [short]byte // for a value that a later command might overwrite
}

var run = svr.NewMethod[[]job, struct{}]("rexis.run")

// submit adds a command to the batch. Any other reply must wait for settle.
func (c *client) submit(op operation, key []byte, args [][]byte) {
	if c.done { // key may lie in input that abandon has given away
		return
	}
	b, shard := c.batch, c.shards.Key(string(key))
	if shard != b.shard || len(b.jobs) == batchSize {
		c.settle()
	}
	if c.done {
		return
	}
	b.shard, b.words = shard, append(b.words, args...)
	b.jobs = append(b.jobs, job{op: op, key: key, args: b.words[len(b.words)-len(args):]})
}

// settle runs the batch and sends its replies.
func (c *client) settle() { c.execute((*client).reply) }

// execute runs the batch and passes each reply to f.
func (c *client) execute(f func(*client, reply)) {
	b := c.batch
	if len(b.jobs) == 0 {
		return
	}
	_, err := run.Call(c.p, b.shard, b.jobs)
	if err != nil && c.p.Err() != nil {
		c.abandon(err)
	}
	for i := range b.jobs {
		if err != nil {
			b.jobs[i].reply = failure("ERR " + err.Error())
		}
		f(c, b.jobs[i].reply)
	}
	clear(b.jobs)
	clear(b.words)
	b.jobs, b.words = b.jobs[:0], b.words[:0]
}

// abandon ends a client that was stopped during a call. The shard may still be using
// the batch, which is left to the collector, and the input, which is sent after it.
func (c *client) abandon(err error) {
	*c.batch, c.done = batch{}, true
	if call, ok := errors.AsType[*svr.CallError](err); ok && call.Started && !errors.Is(err, xtc.ErrNoProc) {
		_ = c.p.SendOwned(call.To, c.in) // or else that goes to the collector too
		c.in = xtc.Buf{}
	}
}
