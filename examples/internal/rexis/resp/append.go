package resp

import (
	"strconv"

	"github.com/goxtc/goxtc/xtc"
)

// A Kind is the first byte of a reply.
type Kind byte

// The kinds of reply.
const (
	Status  Kind = '+'
	Error   Kind = '-'
	Integer Kind = ':'
	Bulk    Kind = '$'
	Array   Kind = '*'
)

// AppendNumber appends an Integer, or the length that opens a Bulk or an Array,
// which is -1 for a null. Like the others, it consumes b as [xtc.Buf.Append] does.
func AppendNumber(b xtc.Buf, k Kind, n int64) xtc.Buf {
	var room [24]byte
	return b.Append(number(room[:0], k, n)...)
}

func number(b []byte, k Kind, n int64) []byte {
	return append(strconv.AppendInt(append(b, byte(k)), n, 10), '\r', '\n')
}

// AppendBulk appends a string of any bytes.
func AppendBulk(b xtc.Buf, data []byte) xtc.Buf {
	var room [128]byte
	head := number(room[:0], Bulk, int64(len(data)))
	if len(head)+len(data)+2 <= len(room) {
		return b.Append(append(append(head, data...), '\r', '\n')...)
	}
	return b.Append(head...).Append(data...).Append('\r', '\n')
}

// AppendLine appends a Status or an Error. Line breaks become spaces, so that a
// client's words which are quoted in it cannot pass for another reply.
func AppendLine(b xtc.Buf, k Kind, text string) xtc.Buf {
	var room [64]byte
	line := append(room[:0], byte(k))
	for _, c := range []byte(text) {
		if c == '\r' || c == '\n' {
			c = ' '
		}
		line = append(line, c)
	}
	return b.Append(append(line, '\r', '\n')...)
}
