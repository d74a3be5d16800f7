package node

import (
	"encoding/binary"
	"math"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/internal/waits"
)

// After the handshake a frame holds records. docs/wire.md describes them.

type kind uint8

const (
	kindSend kind = iota + 1
	kindCall
	kindReply
	kindCancel
	kindCredit
	kindWatch
	kindDown
	kindLink
	kindUnlink
	kindUnlinked
	kindStop
	kindKill
	kindAlias
	kindPing
	kindBye
	kindOrigin
	kindQuery
	kindVerdict
	kindProbe
	kindLost
	kindRouted
	kindReceipt
	kinds
)

// The fields of a record, in their order on the wire.
const (
	fieldTo = 1 << iota
	fieldFrom
	fieldID
	fieldFlags
	fieldTimeout
	fieldCredit
	fieldWindow
	fieldProbe
	fieldClaim
	fieldAddress
	fieldName
	fieldMeta
	fieldReason
	fieldValue
	fieldBody
)

var fieldsOf = [kinds]uint16{
	kindSend:     fieldTo | fieldFrom | fieldID | fieldName | fieldValue | fieldBody,
	kindCall:     fieldTo | fieldFrom | fieldID | fieldFlags | fieldTimeout | fieldAddress | fieldName | fieldMeta | fieldValue | fieldBody,
	kindReply:    fieldID | fieldFlags | fieldReason | fieldValue | fieldBody,
	kindCancel:   fieldID | fieldFlags,
	kindCredit:   fieldFrom | fieldFlags | fieldCredit | fieldWindow,
	kindWatch:    fieldTo,
	kindDown:     fieldFrom | fieldFlags | fieldReason,
	kindLink:     fieldTo | fieldFrom,
	kindUnlink:   fieldTo | fieldFrom | fieldID,
	kindUnlinked: fieldTo | fieldFrom | fieldID,
	kindStop:     fieldTo | fieldReason,
	kindKill:     fieldTo,
	kindAlias:    fieldTo | fieldFrom | fieldWindow,
	kindBye:      fieldReason,
	kindOrigin:   fieldTo | fieldFrom,
	kindQuery:    fieldTo,
	kindVerdict:  fieldID | fieldFlags,
	kindProbe:    fieldTo | fieldID | fieldFlags | fieldProbe,
	kindLost:     fieldFrom | fieldMeta,
	kindRouted:   fieldFrom | fieldID | fieldFlags | fieldTimeout | fieldClaim | fieldAddress | fieldName | fieldMeta | fieldValue | fieldBody,
	kindReceipt:  fieldID | fieldFlags,
}

// The flags of each kind. Those of a reply are a call.Outcome.
const (
	flagReqBuf  = 1 << 0 // call
	flagRespBuf = 1 << 1
	flagCast    = 1 << 2
	flagTraced  = 1 << 3 // the flight recorder's ID follows the flags
	flagUrgent  = 1 << 4 // routed: the receipt must not wait for other records

	flagFollows  = 1 << 5 // call: the cast is to be returned if it is never started; see follow.go
	flagReturned = 1 << 6

	flagTimeout = 1 << 0 // cancel
	flagLost    = 1 << 0 // down: it is out of reach, and may not have exited
	flagStalled = 1 << 0 // credit: the receiver has skipped or postponed all that is in its window
	flagRoom    = 1 << 0 // probe: the wait is for room in the window

	flagRefusing = 1 << 1 // credit: the receiver takes no more mail

	flagWithdrawn = 1 << 0 // verdict
	flagPassed    = 1 << 0 // receipt
)

// The first byte of a Ref.
const (
	refNone = iota
	refWriter
	refReader
	refOther
)

// maxLabel is the length of the longest name of a method or a type.
const maxLabel = 1024

// A load is an amount of mail.
type load struct{ count, bytes int64 }

// A record's slices are lent: by the sender while it is queued, and by the frame
// while it is handled.
type record struct {
	kind           kind
	flags          uint8
	to, from       Ref
	id, timeout    uint64
	trace          uint64
	credit, window load
	probe          waits.Probe
	claim          placement.Place // but for its node
	address        string          // the name that a call follows if its server has exited, or a routed key
	name           []byte          // as read
	label          string          // as written
	meta           call.Metadata
	reason         []byte
	value, body    []byte
	origin         origin // of the value; on the wire it is a record of its own
}

// ends are the nodes that write and read a frame.
type ends struct{ writer, reader ID }

// appendHead appends all of r but the bytes of its value and body, which follow.
func (e ends) appendHead(b []byte, r *record) []byte {
	b = append(b, byte(r.kind))
	has := fieldsOf[r.kind]
	if has&fieldTo != 0 {
		b = e.appendRef(b, r.to)
	}
	if has&fieldFrom != 0 {
		b = e.appendRef(b, r.from)
	}
	if has&fieldID != 0 {
		b = binary.AppendUvarint(b, r.id)
	}
	if has&fieldFlags != 0 {
		b = append(b, r.flags)
	}
	if has&fieldTimeout != 0 && r.flags&flagTraced != 0 {
		b = binary.BigEndian.AppendUint64(b, r.trace)
	}
	if has&fieldTimeout != 0 {
		b = binary.AppendUvarint(b, r.timeout)
	}
	if has&fieldCredit != 0 {
		b = appendLoad(b, r.credit)
	}
	if has&fieldWindow != 0 {
		b = appendLoad(b, r.window)
	}
	if has&fieldProbe != 0 {
		b = append(binary.AppendUvarint(binary.AppendUvarint(b, r.probe.Newest.Time), r.probe.Newest.Random), r.probe.Hops)
	}
	if has&fieldClaim != 0 {
		b = binary.AppendUvarint(binary.AppendUvarint(b, r.claim.Serial), uint64(r.claim.Rev))
	}
	if has&fieldAddress != 0 {
		b = appendBytes(b, r.address)
	}
	if has&fieldName != 0 {
		b = appendBytes(b, r.label)
	}
	if has&fieldMeta != 0 {
		b = binary.AppendUvarint(b, uint64(len(r.meta)/2))
		for _, s := range r.meta {
			b = appendBytes(b, s)
		}
	}
	if has&fieldReason != 0 {
		b = appendBytes(b, r.reason)
	}
	if has&fieldValue != 0 {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(len(r.value))), uint64(len(r.body)))
	}
	return b
}

func (e ends) appendRef(b []byte, r Ref) []byte {
	switch r.Node {
	case 0:
		return append(b, refNone)
	case e.writer:
		b = append(b, refWriter)
	case e.reader:
		b = append(b, refReader)
	default:
		b = binary.BigEndian.AppendUint64(append(b, refOther), uint64(r.Node))
	}
	return binary.AppendUvarint(b, r.Serial)
}

func appendLoad(b []byte, l load) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, uint64(l.count)), uint64(l.bytes))
}

func appendBytes[T string | []byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

// A parser reads fields. After its first error it gives zeros.
type parser struct {
	rest []byte
	err  error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.rest, p.err = nil, violation(format, args...)
	}
}

func (p *parser) take(n uint64) []byte {
	if n > uint64(len(p.rest)) {
		p.fail("a field of %d bytes runs past the end of its frame", n)
		return nil
	}
	b := p.rest[:n:n]
	p.rest = p.rest[n:]
	return b
}

func (p *parser) byte() byte {
	if b := p.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (p *parser) fixed() uint64 {
	if b := p.take(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (p *parser) number(limit uint64) uint64 {
	v, n := binary.Uvarint(p.rest)
	switch {
	case n <= 0:
		p.fail("a number is cut short or too long")
	case v > limit:
		p.fail("a number or length is %d, limit %d", v, limit)
	default:
		p.rest = p.rest[n:]
		return v
	}
	return 0
}

func (p *parser) bytes(limit uint64) []byte { return p.take(p.number(limit)) }

const anyNumber = 1<<63 - 1

func (p *parser) load() load { return load{int64(p.number(1 << 40)), int64(p.number(1 << 40))} }

func (p *parser) ref(e ends) (r Ref) {
	switch tag := p.byte(); tag {
	case refNone:
		return r
	case refWriter:
		r.Node = e.writer
	case refReader:
		r.Node = e.reader
	case refOther:
		if r.Node = ID(p.fixed()); r.Node == 0 {
			p.fail("a PID of node zero")
		}
	default:
		p.fail("a PID of kind %d", tag)
	}
	r.Serial = p.number(math.MaxUint64) // any that the text of a PID can have
	return r
}

func (p *parser) record(e ends, r *record) {
	*r = record{kind: kind(p.byte())}
	if r.kind == 0 || r.kind >= kinds {
		p.fail("a record of kind %d", r.kind)
		return
	}
	has := fieldsOf[r.kind]
	if has&fieldTo != 0 {
		r.to = p.ref(e)
	}
	if has&fieldFrom != 0 {
		r.from = p.ref(e)
	}
	if has&fieldID != 0 {
		r.id = p.number(anyNumber)
	}
	if has&fieldFlags != 0 {
		r.flags = p.byte()
	}
	if has&fieldTimeout != 0 && r.flags&flagTraced != 0 {
		r.trace = p.fixed()
	}
	if has&fieldTimeout != 0 {
		r.timeout = p.number(anyNumber)
	}
	if has&fieldCredit != 0 {
		r.credit = p.load()
	}
	if has&fieldWindow != 0 {
		r.window = p.load()
	}
	if has&fieldProbe != 0 {
		r.probe = waits.Probe{Newest: waits.Rank{Time: p.number(anyNumber), Random: p.number(anyNumber)}, Hops: p.byte()}
	}
	if has&fieldClaim != 0 {
		r.claim = placement.Place{Serial: p.number(anyNumber), Rev: int64(p.number(anyNumber))}
	}
	if has&fieldAddress != 0 {
		r.address = string(p.bytes(core.MaxName))
	}
	if has&fieldName != 0 {
		r.name = p.bytes(maxLabel)
	}
	if has&fieldMeta != 0 {
		room := uint64(call.MaxMetadataBytes)
		for range 2 * p.number(call.MaxMetadataPairs) {
			s := p.bytes(room)
			r.meta, room = append(r.meta, string(s)), room-uint64(len(s))
		}
	}
	if has&fieldReason != 0 {
		r.reason = p.bytes(maxReason)
	}
	if has&fieldValue != 0 {
		value, body := p.number(anyNumber), p.number(anyNumber)
		r.value, r.body = p.take(value), p.take(body)
	}
}
