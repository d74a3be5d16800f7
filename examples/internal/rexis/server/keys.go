package server

import (
	"math"

	"github.com/goxtc/goxtc/examples/internal/rexis/resp"
)

func (t *table) exists(key []byte, _ [][]byte) reply {
	if t.find(key) == nil {
		return integer(0)
	}
	return integer(1)
}

func (t *table) del(key []byte, _ [][]byte) reply {
	e := t.find(key)
	if e == nil {
		return integer(0)
	}
	t.remove(e)
	return integer(1)
}

func (t *table) ttl(key []byte, _ [][]byte) reply {
	switch e := t.find(key); {
	case e == nil:
		return integer(-2)
	case e.expires == 0:
		return integer(-1)
	default:
		return integer((max(0, e.expires-now()) + 500) / 1000)
	}
}

func (t *table) expire(key []byte, args [][]byte) reply {
	var nx, xx, gt, lt bool
	for _, word := range args[1:] {
		switch string(new(keyword).lower(word)) {
		case "nx":
			nx = true
		case "xx":
			xx = true
		case "gt":
			gt = true
		case "lt":
			lt = true
		default:
			return failure("ERR Unsupported option " + string(quoted(word, len(word))))
		}
	}
	seconds, isInt := resp.Int(args[0])
	start := now()
	when, inRange := deadline(start, seconds, 1000)
	switch {
	case nx && (xx || gt || lt):
		return failure("ERR NX and XX, GT or LT options at the same time are not compatible")
	case gt && lt:
		return failure("ERR GT and LT options at the same time are not compatible")
	case !isInt:
		return errInteger
	case !inRange:
		return errExpiry("expire")
	}
	e := t.find(key)
	if e == nil {
		return integer(0)
	}
	switch never := e.expires == 0; {
	case nx && !never, xx && never, gt && (never || when <= e.expires), lt && !never && when >= e.expires:
		return integer(0)
	case when <= start:
		t.remove(e)
	default:
		t.setExpiry(e, when)
	}
	return integer(1)
}

// deadline returns base + n*unit, unless that overflows. The base is not negative.
func deadline(base, n, unit int64) (when int64, ok bool) {
	return base + n*unit, n >= math.MinInt64/unit && n <= (math.MaxInt64-base)/unit
}
