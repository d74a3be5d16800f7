package resp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/xtc"
)

// parseAll describes the requests in a stream that arrives step bytes at a time.
func parseAll(t *testing.T, stream []byte, limit, step int) (found []string) {
	p := Parser{Max: limit}
	for start, end := 0, 0; end < len(stream); {
		for end = min(end+step, len(stream)); ; {
			args, n, err := p.Parse(stream[start:end:end])
			if err != nil {
				return append(found, err.Error())
			}
			if n == 0 {
				break
			}
			if len(args) > 0 && n > limit+1 {
				t.Fatalf("took a request of %d bytes", n)
			}
			found, start = append(found, fmt.Sprintf("%q", args)), start+n
		}
		if end-start > limit+MaxLine+2 {
			t.Fatalf("waits for more after %d bytes", end-start)
		}
	}
	return found
}

var samples = map[string]string{
	"*2\r\n$3\r\nGET\r\n$0\r\n\r\nPING\n":    `["GET" ""] ["PING"]`,
	"*1\r\n$4\r\n\r\n\x00*\r\n":              `["\r\n\x00*"]`,
	"*0\r\n*-1\r\n\r\n":                      `[] [] []`,
	` a  b"c \x41\n\q" 'd\'\n' "" ` + "\r\n": `["a" "bc A\nq" "d'\\n" ""]`,
	"*1\r\n$3\r\nGE":                         ``,
	"\"a\"b\n":                               `Protocol error: unbalanced quotes in request`,
	"*1048577\r\n":                           `Protocol error: invalid multibulk length`,
	"*1\r\n\r\n":                             "Protocol error: expected '$', got '\r'",
	"*1\r\n$101\r\n":                         `Protocol error: invalid bulk length`,
	"*2\r\n$1\r\na\r\n$83\r\n":               `Protocol error: too big request`,
	strings.Repeat("a", 101):                 `Protocol error: too big inline request`,
}

func TestParse(t *testing.T) {
	for stream, want := range samples {
		for _, step := range []int{1, 3, 1000} {
			if got := strings.Join(parseAll(t, []byte(stream), 100, step), " "); got != want {
				t.Errorf("%q by %d: got %s, want %s", stream, step, got, want)
			}
		}
	}
}

func TestAppend(t *testing.T) {
	long := strings.Repeat("x", 200)
	b := AppendBulk(AppendBulk(AppendNumber(xtc.Buf{}, Array, 2), nil), []byte(long))
	b = AppendLine(AppendNumber(b, Bulk, -1), Error, "a\r\n+OK")
	defer b.Release()
	if got, want := string(b.Bytes()), "*2\r\n$0\r\n\r\n$200\r\n"+long+"\r\n$-1\r\n-a  +OK\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// How a stream is cut up makes no difference, and any words survive being written and read.
func FuzzParse(f *testing.F) {
	for stream := range samples {
		f.Add([]byte(stream), uint8(0))
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		whole := parseAll(t, stream, 100, len(stream))
		if cut := parseAll(t, stream, 100, 1+int(step)); !slices.Equal(cut, whole) {
			t.Fatalf("in pieces %q, whole %q", cut, whole)
		}
		words := slices.Collect(slices.Chunk(stream, 1+int(step)))
		b := AppendNumber(xtc.Buf{}, Array, int64(len(words)))
		for _, word := range words {
			b = AppendBulk(b, word)
		}
		defer b.Release()
		if got := parseAll(t, b.Bytes(), b.Len(), 7); !slices.Equal(got, []string{fmt.Sprintf("%q", words)}) {
			t.Fatalf("wrote %q, read %q", words, got)
		}
	})
}

func FuzzInt(f *testing.F) {
	for _, s := range strings.Fields("0 -0 01 +1 - 1x 9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551617") {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		want, err := strconv.ParseInt(s, 10, 64)
		canonical := err == nil && strconv.FormatInt(want, 10) == s
		if got, ok := Int([]byte(s)); ok != canonical || ok && got != want {
			t.Fatalf("%q gave %d, %v", s, got, ok)
		}
	})
}
