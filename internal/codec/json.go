package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"
)

// JSON shows encoded data to people, with no need for its Go type. It cannot be turned back.
//
// Bytes are base64, and times, NaN and the infinities are strings. A map is an object if its
// keys are strings or integers, and otherwise a list of pairs. An omitted zero is null.
func JSON(data []byte) ([]byte, error) {
	p := printer{reader: reader{data: data}}
	err := wellFormed(data, 0)
	if err == nil {
		err = p.item()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return p.out, nil
}

// A printer reads data that is well formed.
type printer struct {
	reader
	out []byte
}

func (p *printer) write(s string) { p.out = append(p.out, s...) }

func (p *printer) print(v any) error {
	text, err := json.Marshal(v)
	p.out = append(p.out, text...)
	return err
}

func (p *printer) item() error {
	for {
		start := p.pos
		h, _ := p.head()
		switch major := h.major(); {
		case major <= majorNegative || h.isTag(tagBig) || h.isTag(tagBigNegative):
			var n big.Int
			p.pos = start
			err := p.bigInt(&n)
			p.out = n.Append(p.out, 10)
			return err
		case h.isTag(tagFarTime):
			t, err := p.farTime()
			if err != nil {
				return err
			}
			return p.print(t.Format(time.RFC3339Nano + ":00")) // with the seconds of the offset
		case major == majorTag: // the item after it says enough
		case major == majorBytes:
			return p.print(p.take(h.n))
		case major == majorText:
			return p.print(string(p.take(h.n)))
		case major == majorArray:
			return p.each("[", h.n, p.item, "]")
		case major == majorMap && p.hasPlainKeys(h.n):
			return p.each("{", h.n, p.member, "}")
		case major == majorMap:
			return p.each("[", h.n, func() error { return p.each("[", 2, p.item, "]") }, "]")
		default:
			return p.simple(h)
		}
	}
}

func (p *printer) each(start string, n uint64, element func() error, end string) error {
	p.write(start)
	for i := range n {
		if i > 0 {
			p.write(",")
		}
		if err := element(); err != nil {
			return err
		}
	}
	p.write(end)
	return nil
}

// hasPlainKeys looks ahead at n pairs.
func (p *printer) hasPlainKeys(n uint64) bool {
	r := p.reader
	for range n {
		major := r.data[r.pos] & 0xe0
		if major > majorText || major == majorBytes || r.skip() != nil || r.skip() != nil {
			return false
		}
	}
	return true
}

func (p *printer) member() error {
	key, err := p.key()
	if err == nil {
		err = p.print(string(key))
	}
	if err != nil {
		return err
	}
	p.write(":")
	return p.item()
}

func (p *printer) simple(h head) error {
	switch f, float := h.float(); {
	case h.first == itemTrue || h.first == itemFalse:
		return p.print(h.first == itemTrue)
	case !float:
		return p.print(nil)
	case math.IsNaN(f) || math.IsInf(f, 0):
		return p.print(strconv.FormatFloat(f, 'g', -1, 64))
	case h.first == itemFloat32:
		return p.print(float32(f))
	default:
		return p.print(f)
	}
}
