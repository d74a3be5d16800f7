package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const blanks = " \t\n\v\f\r"

// inline parses a request as a person types it: one line of words, perhaps quoted.
func inline(data []byte, limit int) (args [][]byte, n int, err error) {
	text, _, found := bytes.Cut(data[:min(len(data), limit+1)], []byte("\n"))
	if !found {
		if len(data) > limit {
			err = ProtocolError("too big inline request")
		}
		return nil, 0, err
	}
	n = len(text) + 1
	for text = bytes.TrimSuffix(text, []byte("\r")); ; {
		if text = bytes.TrimLeft(text, blanks); len(text) == 0 {
			return args, n, nil
		}
		end := bytes.IndexAny(text, " \t\r\"'")
		if end < 0 {
			end = len(text)
		}
		word := text[:end:end]
		if text = text[end:]; len(text) > 0 && (text[0] == '"' || text[0] == '\'') {
			var ok bool
			if word, text, ok = unquote(word, text); !ok {
				return nil, 0, ProtocolError("unbalanced quotes in request")
			}
		}
		args = append(args, word)
	}
}

// unquote appends to word the quotation that text starts with, which must end the word.
func unquote(word, text []byte) (_, rest []byte, ok bool) {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		c := text[i]
		switch escape := c == '\\' && i+1 < len(text); {
		case c == quote:
			rest = text[i+1:]
			return word, rest, len(rest) == 0 || strings.IndexByte(blanks, rest[0]) >= 0
		case escape && quote == '"':
			var n int
			c, n = unescape(text[i+1:])
			i += n
		case escape && text[i+1] == quote:
			c = quote
			i++
		}
		word = append(word, c)
	}
	return nil, nil, false
}

// unescape reads what follows a backslash, and says how many bytes that took.
func unescape(text []byte) (c byte, n int) {
	var b [1]byte
	if text[0] == 'x' && len(text) >= 3 {
		if _, err := hex.Decode(b[:], text[1:3]); err == nil {
			return b[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", text[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return text[0], 1
}
