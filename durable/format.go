package durable

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"reflect"
	"runtime/debug"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// All data that a store is given is sealed: a byte for the format, a payload, and the
// big-endian CRC-32C of both. In a payload a number is a uvarint, and a string is its length
// and its bytes. The payloads of format 1, whose values are in version 1 of the codec:
//
//	state    the Def's Version, the value
//	task     a count, so many strings of metadata (key, value, key...), the request
//	request  the digest of the method and the request, the answer
//	calls    see sessions.seal
const format = 1

// A new version of the codec needs a new format, and this stops the build until it has one.
var _ = [1]struct{}{}[codec.Version-1]

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("the stored data is damaged")
)

// values sorts maps, so that equal bytes mean an unchanged state.
var values = codec.Codec{Rules: func(t reflect.Type) *codec.Rule {
	if t == reflect.TypeFor[proc.PID]() || t == reflect.TypeFor[xtc.Buf]() {
		return &codec.Rule{Refuse: fmt.Errorf("a %v does not outlive its program", t)}
	}
	return nil
}}

// contain turns a panic in a user's code, such as a type's own marshalling, into *err.
func contain(err *error) {
	if v := recover(); v != nil {
		*err = &proc.PanicError{Value: v, Stack: debug.Stack()}
	}
}

// encode returns the bytes of what v points to.
func encode(v any, limit int) (data []byte, err error) {
	defer contain(&err)
	if data, err = values.Marshal(v); err != nil {
		return nil, fmt.Errorf("%v: %w", reflect.TypeOf(v).Elem(), err)
	}
	if len(data) > limit {
		return nil, tooLarge(reflect.TypeOf(v).Elem().String(), len(data), limit)
	}
	return data, nil
}

func decode(data []byte, v any) (err error) {
	defer contain(&err)
	if err := values.Unmarshal(data, v); err != nil {
		return fmt.Errorf("decoding %v: %w", reflect.TypeOf(v).Elem(), err)
	}
	return nil
}

// A writer makes sealed data.
type writer []byte

func newWriter(size int) writer { return append(make(writer, 0, size+16), format) }

func (w writer) number(n uint64) writer { return binary.AppendUvarint(w, n) }

func (w writer) seal(rest []byte) []byte {
	w = append(w, rest...)
	return binary.BigEndian.AppendUint32(w, crc32.Checksum(w, castagnoli))
}

// A reader takes a payload apart. After an error it gives zeros.
type reader struct {
	rest []byte
	err  error
}

func unseal(data []byte) reader {
	end := len(data) - 4
	switch {
	case end < 1 || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]):
		return reader{err: errDamaged}
	case data[0] != format:
		return reader{err: fmt.Errorf("the stored data has format %d, and this release knows only %d", data[0], format)}
	}
	return reader{rest: data[1:end]}
}

func (r *reader) fail() {
	if r.rest = nil; r.err == nil {
		r.err = errDamaged
	}
}

func (r *reader) number(limit uint64) uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > limit {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// count reads the number of things that follow, of which each has a byte at least.
func (r *reader) count() int { return int(r.number(uint64(len(r.rest)))) }

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func sealState(version int, value []byte) []byte {
	return newWriter(len(value)).number(uint64(version)).seal(value)
}

func unsealState(data []byte) (version int, value []byte, err error) {
	r := unseal(data)
	version = int(r.number(math.MaxInt))
	return version, r.rest, r.err
}

func sealTask(meta call.Metadata, req []byte) ([]byte, error) {
	w, size := newWriter(len(req)).number(uint64(len(meta))), 0
	for _, s := range meta {
		w, size = append(w.number(uint64(len(s))), s...), size+len(s)
	}
	if size > call.MaxMetadataBytes {
		return nil, tooLarge("the metadata", size, call.MaxMetadataBytes)
	}
	return w.seal(req), nil
}

func unsealTask(data []byte) (meta call.Metadata, req []byte, err error) {
	r := unseal(data)
	for n := r.count(); n > 0 && r.err == nil; n-- {
		meta = append(meta, string(r.take(r.count())))
	}
	if len(meta)%2 != 0 {
		r.fail()
		meta = nil
	}
	return meta, r.rest, r.err
}

const digestSize = 16

// digest tells the repeat of a request from another with the same ID.
func digest(method string, req []byte) []byte {
	h := sha256.New()
	h.Write(append(writer(nil).number(uint64(len(method))), method...))
	h.Write(req)
	return h.Sum(nil)[:digestSize]
}

func sealRequest(sum, answer []byte) []byte {
	return append(newWriter(digestSize+len(answer)), sum...).seal(answer)
}

func unsealRequest(data []byte) (sum, answer []byte, err error) {
	r := unseal(data)
	sum = r.take(digestSize)
	return sum, r.rest, r.err
}
