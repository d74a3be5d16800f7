package durable

import (
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// pastRequests has the sealed record of each request ID that has one.
type pastRequests map[string][]byte

// lookUp returns the records of ids, among which "" stands for none.
func (s *server) lookUp(in *instance, ids []string) (pastRequests, error) {
	if ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" }); len(ids) == 0 {
		return nil, nil
	}
	slices.Sort(ids)
	result, err := in.read(s.ctx, Query{Requests: slices.Compact(ids)})
	known := pastRequests{}
	for _, r := range result.Requests {
		known[r.ID] = r.Data
	}
	return known, err
}

// serveCall runs j's turn, unless an earlier attempt has.
func (s *server) serveCall(in *instance, j job, known pastRequests) {
	req, c := j.req, j.reply.Call()
	if time.Now().Unix() > req.Until {
		j.fail(fmt.Errorf("%w: the call is too old to run, or the nodes' clocks differ by over %v", xtc.ErrTimeout, maxSkew))
		return
	}
	from, past, err := in.admit(req)
	switch {
	case err != nil:
		refuse(j.reply, err)
		return
	case !c.Open():
		return
	case c.Ctx.Err() != nil: // its caller is about to leave
		j.fail(core.Err(c.Ctx))
		return
	case past != nil:
		s.repeat(in, j, past)
		return
	}
	t := s.newTurn(c, call.MetadataOf(c.Ctx), known)
	t.run(in, svr.Invocation{Method: req.Method, From: pidOf(c.From)}, req.Body, func(err error) {
		if err != nil && s.p.Stopped() { // the failure may be the stop's
			if crash := s.crash(); crash != nil {
				_ = j.reply.Send(&response{Outcome: crashed}, crash) // the caller may have left
			} else {
				refuse(j.reply, errStopping)
			}
			return
		}
		s.calls.End(c, true)
		s.commit(in, t, ending{reply: j.reply, resp: answerWith(t.answer, err), err: err}, func(b *batch) {
			record := pastCall{seq: req.Seq, attempt: req.Attempt}
			switch {
			case !t.changed() && !req.Doubt:
				return
			case !t.changed():
			case len(t.answer) <= maxInline:
				record.result, record.answer = answerInline, t.answer
			default:
				record.result = answerStored
				b.write.Requests = append(b.write.Requests, Request{storedID(req), sealRequest(digest("", nil), t.answer), time.Unix(req.Until, 0).Add(maxSkew)})
			}
			from.record(record)
			b.dirty = true
		})
	})
}

// admit returns r's session, and the record of r if an earlier attempt has had its effect. An
// error says that r must not run now.
func (in *instance) admit(r *request) (from *session, past *pastCall, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	from = in.sessions.of(r)
	switch {
	case in.err != nil:
		return nil, nil, in.err
	case r.Seq < from.floor:
		return nil, nil, errStale
	case r.After > from.seen:
		return nil, nil, errEarly
	}
	from.seen = max(from.seen, r.Seq)
	switch i, ok := from.find(r.Seq); {
	case !ok:
	case from.calls[i].result != noEffect:
		return from, new(from.calls[i]), nil
	case r.Attempt <= from.calls[i].attempt:
		return nil, nil, errStale
	}
	return from, nil, nil
}

// repeat gives j the answer of an earlier attempt, once that is sure to have been committed.
func (s *server) repeat(in *instance, j job, past *pastCall) {
	answer := past.answer
	if past.result == answerStored {
		id := storedID(j.req)
		known, err := s.lookUp(in, []string{id})
		if err != nil {
			refuse(j.reply, err)
			return
		}
		if _, answer, err = unsealRequest(known[id]); err != nil {
			j.fail(fmt.Errorf("%w: %v: the answer to a call that has had its effect: %w", ErrState, s.id, err))
			return
		}
	}
	s.calls.End(j.reply.Call(), true)
	s.commit(in, new(turn), ending{reply: j.reply, resp: response{answered, answer}}, func(*batch) {})
}

// commit adds t to in's open batch, where cause then adds what caused t. It waits for the
// store only if too much is on its way there.
func (s *server) commit(in *instance, t *turn, e ending, cause func(*batch)) {
	e.after = t.after
	full := false
	_, err := in.join(func(b *batch) {
		size := t.bytes + len(e.resp.Body)
		switch {
		case t.deleted:
			in.state, in.sealed, in.unsealed = s.kind.zero, nil, false
		case t.state != nil:
			if !in.unsealed {
				size += len(t.state)
			}
			in.state, in.unsealed = t.state, true
		}
		cause(b)
		b.dirty = b.dirty || t.changed()
		b.write.Send = append(b.write.Send, t.sends...)
		b.timers.append(&t.timers)
		if t.record != nil {
			b.write.Requests = append(b.write.Requests, *t.record)
		}
		if e.reply.Call() != nil || e.after != nil {
			b.endings = append(b.endings, e)
		}
		b.turns, b.bytes = b.turns+1, b.bytes+size
		full = s.run.uncommitted.Add(int64(size)) > maxUncommitted || b.turns >= maxBatchTurns || b.bytes >= maxBatchBytes ||
			len(b.write.Send) > s.run.cfg.MaxBacklog/16
	})
	if err != nil && e.reply.Call() != nil {
		refuse(e.reply, err)
	}
	s.noteTimers(&t.timers)
	if full {
		_ = in.await(s.ctx, &in.last) // the next turn sees a failure
	}
}
