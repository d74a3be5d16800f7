package server

import (
	"bytes"
	"math"
	"strconv"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
)

func (t *table) get(key []byte, _ [][]byte) reply { return valueOf(t.find(key)) }

// getString is get for MGET, to which a key of another type is absent.
func (t *table) getString(key []byte, _ [][]byte) reply {
	if e := t.find(key); e != nil && e.isString() {
		return bulk(e.value)
	}
	return null
}

func valueOf(e *entry) reply {
	switch {
	case e == nil:
		return null
	case !e.isString():
		return errType
	}
	return bulk(e.value)
}

// store makes key a string, whatever e was. It returns nil if memory is short.
func (t *table) store(e *entry, key, value []byte) *entry {
	n := int64(len(value))
	if e != nil {
		n -= e.size - keyCost - int64(len(key))
	}
	if e = t.grow(e, key, n); e != nil {
		e.value, e.list, e.hash = e.keep(len(key), value), nil, nil
	}
	return e
}

func (t *table) set(key []byte, args [][]byte) reply {
	var o setOptions
	if r, ok := o.parse(args[1:]); !ok {
		return r
	}
	e := t.find(key)
	done, skipped := okay, null
	if o.get {
		done = valueOf(e)
		if len(done.bulk) <= short {
			done.bulk = bytes.Clone(done.bulk) // store may overwrite it
		}
		skipped = done
	}
	if done.kind == resp.Error || o.nx && e != nil || o.xx && e == nil {
		return skipped
	}
	if e = t.store(e, key, args[0]); e == nil {
		return errMemory
	}
	if o.expiry != "keepttl" {
		t.setExpiry(e, o.when)
	}
	return done
}

type setOptions struct {
	nx, xx, get bool
	expiry      string // the option that decides it
	when        int64
}

func (o *setOptions) parse(args [][]byte) (_ reply, ok bool) {
	var amount []byte
	for i := 0; i < len(args); i++ {
		word := string(new(keyword).lower(args[i]))
		free := o.expiry == "" || o.expiry == word
		switch {
		case word == "nx" && !o.xx:
			o.nx = true
		case word == "xx" && !o.nx:
			o.xx = true
		case word == "get":
			o.get = true
		case word == "keepttl" && free:
			o.expiry = word
		case (word == "ex" || word == "px" || word == "exat" || word == "pxat") && free && i+1 < len(args):
			i++
			o.expiry, amount = word, args[i]
		default:
			return errSyntax, false
		}
	}
	base, unit := int64(0), int64(1)
	switch o.expiry {
	case "", "keepttl":
		return reply{}, true
	case "ex":
		base, unit = now(), 1000
	case "px":
		base = now()
	case "exat":
		unit = 1000
	}
	n, ok := resp.Int(amount)
	if !ok {
		return errInteger, false
	}
	if o.when, ok = deadline(base, n, unit); !ok || n <= 0 {
		return errExpiry("set"), false
	}
	return reply{}, true
}

func (t *table) incr(key []byte, _ [][]byte) reply {
	e := t.find(key)
	n, ok := int64(0), true
	if e != nil {
		n, ok = resp.Int(e.value)
	}
	var room [20]byte
	switch {
	case e != nil && !e.isString():
		return errType
	case !ok:
		return errInteger
	case n == math.MaxInt64:
		return failure("ERR increment or decrement would overflow")
	case t.store(e, key, strconv.AppendInt(room[:0], n+1, 10)) == nil:
		return errMemory
	}
	return integer(n + 1)
}
