package durable

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// maxResend bounds the time for which a call is sent again.
	maxResend = 24 * time.Hour

	// maxSkew is how far the clocks of two nodes may differ.
	maxSkew = 10 * time.Minute

	// maxInline is the longest answer that is kept with the state. Others are kept as requests.
	maxInline = 512
)

// sessions is what a server knows of the calls that clients may still send again. It is
// written with the state, so recording a call costs the store no row of its own.
type sessions []*session

type session struct {
	id    uint64
	until int64      // in Unix seconds: no call that it has made is run after this
	floor uint64     // calls with a lower number are over
	calls []pastCall // in order
	seen  uint64     // the last call that this instance has taken; not stored
	kept  bool       // a call has been recorded, so the session is stored
}

type pastCall struct {
	seq     uint64
	attempt uint64
	result  callResult
	answer  []byte
}

type callResult uint8

const (
	// noEffect means that an attempt changed nothing. A later one may run, but a copy of an earlier
	// one that has been held up may not: its caller may have been told of a failure.
	noEffect callResult = iota
	answerInline
	answerStored // under storedID
)

func storedID(r *request) string { return fmt.Sprintf("\xff%016x.%x", r.Session, r.Seq) }

// of returns r's session, brought up to date with what r says.
func (all *sessions) of(r *request) *session {
	i := slices.IndexFunc(*all, func(s *session) bool { return s.id == r.Session })
	if i < 0 {
		i, *all = len(*all), append(*all, &session{id: r.Session})
	}
	s := (*all)[i]
	s.until, s.floor = max(s.until, r.Until), max(s.floor, r.Floor)
	for len(s.calls) > 0 && s.calls[0].seq < s.floor {
		s.calls[0], s.calls = pastCall{}, s.calls[1:]
	}
	return s
}

func (s *session) find(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(s.calls, seq, func(c pastCall, seq uint64) int { return cmp.Compare(c.seq, seq) })
}

func (s *session) record(c pastCall) {
	if i, ok := s.find(c.seq); ok {
		s.calls[i] = c
	} else {
		s.calls = slices.Insert(s.calls, i, c)
	}
	s.kept = true
}

// seal forgets the sessions that have ended, and returns the rest as sealed data. For each
// that is its id, until, floor and a count of calls; and for each call its distance from
// the floor, its attempt, its result, and its answer as a string.
func (all *sessions) seal(now time.Time) []byte {
	ended := now.Add(-maxSkew).Unix()
	*all = slices.DeleteFunc(*all, func(s *session) bool { return s.until < ended })
	size := 0
	for _, s := range *all {
		size += 24 + 12*len(s.calls)
	}
	w := newWriter(size)
	for _, s := range *all {
		if !s.kept {
			continue
		}
		w = w.number(s.id).number(uint64(s.until)).number(s.floor).number(uint64(len(s.calls)))
		for _, c := range s.calls {
			w = w.number(c.seq - s.floor).number(c.attempt).number(uint64(c.result)).number(uint64(len(c.answer)))
			w = append(w, c.answer...)
		}
	}
	return w.seal(nil)
}

func unsealSessions(data []byte) (all sessions, err error) {
	if data == nil {
		return nil, nil
	}
	const anything = math.MaxUint64
	r := unseal(data)
	for len(r.rest) > 0 {
		s := &session{id: r.number(anything), until: int64(r.number(math.MaxInt64)), floor: r.number(anything), kept: true}
		for n := r.count(); n > 0 && r.err == nil; n-- {
			s.calls = append(s.calls, pastCall{
				seq: s.floor + r.number(anything), attempt: r.number(anything),
				result: callResult(r.number(uint64(answerStored))), answer: r.take(r.count()),
			})
		}
		all = append(all, s)
	}
	return all, r.err
}
