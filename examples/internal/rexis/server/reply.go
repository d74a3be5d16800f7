package server

import "github.com/goxtc/goxtc/examples/internal/rexis/resp"

// A reply is the answer to a command. Long values and items are shared with the
// shard that stores them, which replaces them and never changes one.
type reply struct {
	kind  resp.Kind
	n     int64 // an Integer, an Array's length, or -1 for a null
	text  string
	bulk  []byte
	items [][]byte
}

var (
	okay      = reply{kind: resp.Status, text: "OK"}
	null      = reply{kind: resp.Bulk, n: -1}
	nullArray = reply{kind: resp.Array, n: -1}

	errSyntax  = failure("ERR syntax error")
	errInteger = failure("ERR value is not an integer or out of range")
	errType    = failure("WRONGTYPE Operation against a key holding the wrong kind of value")
	errMemory  = failure("OOM command not allowed when used memory > 'maxmemory'.")
)

func failure(text string) reply        { return reply{kind: resp.Error, text: text} }
func integer[N int | int64](n N) reply { return reply{kind: resp.Integer, n: int64(n)} }
func bulk(value []byte) reply          { return reply{kind: resp.Bulk, bulk: value} }
func array(items [][]byte) reply       { return reply{kind: resp.Array, n: int64(len(items)), items: items} }

// opening begins an array whose n items the caller sends next.
func opening(n int) reply { return reply{kind: resp.Array, n: int64(n)} }

func errArity(name string) reply {
	return failure("ERR wrong number of arguments for '" + name + "' command")
}

func errExpiry(name string) reply {
	return failure("ERR invalid expire time in '" + name + "' command")
}
