// Package resp reads requests and writes replies in RESP2, the protocol of Redis.
package resp

import (
	"bytes"
	"math"
)

const (
	// MaxLine bounds an inline request, and the line that gives a length.
	MaxLine = 64 << 10
	// MaxArgs bounds the words of one request.
	MaxArgs = 1 << 20

	keptArgs = 64 // room for more is given back after the request
)

// A ProtocolError is input after which no further request can be found. Its text
// is the one that Redis uses.
type ProtocolError string

func (e ProtocolError) Error() string { return "Protocol error: " + string(e) }

// A Parser finds requests in a stream that arrives in pieces.
type Parser struct {
	// Max bounds a request, in bytes. It must be under 2 GiB.
	Max int

	// Progress through an unfinished array, which is therefore not parsed twice.
	pos, count int
	spans      []span

	args [][]byte
}

type span struct{ from, to int32 }

// Parse returns the words of the request at the start of data, and its length.
// They point into data, and last until the next call. A blank request has none.
//
// If n is 0 the request is unfinished: call again with the same bytes and more.
func (p *Parser) Parse(data []byte) (args [][]byte, n int, err error) {
	clear(p.args)
	if p.args = p.args[:0]; cap(p.args) > keptArgs {
		p.args = nil
	}
	switch {
	case len(data) == 0:
		return nil, 0, nil
	case data[0] != '*':
		return inline(data, min(MaxLine, p.Max))
	}
	if done, err := p.array(data); !done {
		return nil, 0, err
	}
	for _, s := range p.spans {
		p.args = append(p.args, data[s.from:s.to:s.to])
	}
	n, p.pos = p.pos, 0
	if p.spans = p.spans[:0]; cap(p.spans) > keptArgs {
		p.spans = nil
	}
	return p.args, n, nil
}

// array moves on through an array of bulk strings. Like Redis, it skips the bytes
// where a line feed belongs without looking at them.
func (p *Parser) array(data []byte) (done bool, err error) {
	if p.pos == 0 {
		text, err := line(data, "too big mbulk count string")
		if text == nil {
			return false, err
		}
		count, ok := Int(text[1:])
		if !ok || count > MaxArgs {
			return false, ProtocolError("invalid multibulk length")
		}
		p.pos, p.count = len(text)+2, int(max(count, 0))
	}
	for len(p.spans) < p.count {
		text, err := line(data[p.pos:], "too big bulk count string")
		if text == nil {
			return false, err
		}
		if data[p.pos] != '$' {
			return false, ProtocolError("expected '$', got '" + string(data[p.pos:p.pos+1]) + "'")
		}
		size, ok := Int(text[1:])
		from := p.pos + len(text) + 2
		switch {
		case !ok || size < 0 || size > int64(p.Max):
			return false, ProtocolError("invalid bulk length")
		case int(size)+2 > p.Max-from:
			return false, ProtocolError("too big request")
		case int(size)+2 > len(data)-from:
			return false, nil
		}
		p.spans = append(p.spans, span{int32(from), int32(from) + int32(size)})
		p.pos = from + int(size) + 2
	}
	return true, nil
}

// line returns what comes before the first line end, or nil if that has not arrived.
func line(data []byte, tooBig ProtocolError) ([]byte, error) {
	// These lines have a few bytes, for which a loop beats bytes.IndexByte.
	for i, c := range data[:min(len(data), 8)] {
		if c == '\r' && i+1 < len(data) {
			return data[:i], nil
		}
	}
	switch i := bytes.IndexByte(data[:min(len(data), MaxLine+1)], '\r'); {
	case i < 0 && len(data) > MaxLine:
		return nil, tooBig
	case i < 0 || i+1 == len(data):
		return nil, nil
	default:
		return data[:i], nil
	}
}

// Int parses a decimal in the only form that Redis accepts: with no plus sign,
// space or leading zero.
func Int(text []byte) (int64, bool) {
	digits, negative := text, len(text) > 0 && text[0] == '-'
	if negative {
		digits = text[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(text) > 1 {
		return 0, false
	}
	var n uint64
	for _, c := range digits {
		if c -= '0'; c > 9 {
			return 0, false
		}
		n = n*10 + uint64(c)
	}
	if negative {
		return -int64(n), n <= -math.MinInt64
	}
	return int64(n), n <= math.MaxInt64
}
