package durable

import (
	"bytes"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/call"
)

// The checksum would turn nearly all input away, so the fuzzer makes the payload.
func FuzzUnseal(f *testing.F) {
	all := sessions{{id: 1 << 63, until: 1 << 40, floor: 5, kept: true, calls: []pastCall{{6, 1, answerInline, []byte("answer")}, {9, 2, noEffect, nil}}}}
	task, _ := sealTask(call.Metadata{"key", "value"}, []byte("request"))
	for _, sealed := range [][]byte{all.seal(time.Unix(0, 0)), task, sealState(300, []byte("state")), sealRequest(digest("m", nil), nil)} {
		f.Add(sealed[1 : len(sealed)-4])
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		sealed := newWriter(0).seal(payload)
		if meta, req, err := unsealTask(sealed); err == nil && len(payload) < call.MaxMetadataBytes {
			again, _ := sealTask(meta, req)
			if meta2, req2, err := unsealTask(again); err != nil || !slices.Equal(meta, meta2) || !bytes.Equal(req, req2) {
				t.Errorf("a task changed: %v", err)
			}
		}
		if all, err := unsealSessions(sealed); err == nil {
			once := all.seal(time.Unix(0, 0))
			if all, err = unsealSessions(once); err != nil || !bytes.Equal(once, all.seal(time.Unix(0, 0))) {
				t.Errorf("sessions changed: %v", err)
			}
		}
		if version, _, _ := unsealState(sealed); version < 0 {
			t.Errorf("version %d", version)
		}
		if sum, _, err := unsealRequest(sealed); err == nil && len(sum) != digestSize {
			t.Errorf("a digest of %d bytes", len(sum))
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	if _, _, err := unsealState(writer{format + 1, 0}.seal(nil)); err == nil || errors.Is(err, errDamaged) {
		t.Error(err)
	}
}

func TestSessionsStaySmall(t *testing.T) {
	var all sessions
	for i := range uint64(10_000) { // a thousand runs, a minute apart, each with ten calls
		now := time.Unix(int64(i/10*60), 0)
		r := &request{Session: i / 10, Seq: i, Floor: i, Until: now.Add(maxSkew).Unix()}
		all.of(r).record(pastCall{seq: i, attempt: 1, result: answerInline, answer: []byte("answer")})
		if size := len(all.seal(now)); size > 500 {
			t.Fatalf("%d bytes after %d calls", size, i)
		}
	}
}

// A node that was frozen may still hold an attempt whose caller has had its answer from another.
func TestAttemptThatWasHeldUpDoesNotRun(t *testing.T) {
	first := request{Session: 1, Seq: 5, Floor: 5, Attempt: 1, Until: 1 << 40}
	second, third, next := first, first, first
	second.Attempt, third.Attempt, next.Seq, next.Floor = 2, 3, 6, 6
	in := new(instance)
	admit := func(r request, want error) {
		t.Helper()
		if _, _, err := in.admit(&r); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", r, err, want)
		}
		in.sessions, _ = unsealSessions(in.sessions.seal(time.Now()))
	}
	in.sessions.of(&second).record(pastCall{seq: 5, attempt: 2, result: noEffect})
	admit(first, errStale)
	admit(third, nil)
	admit(next, nil)
	admit(third, errStale)
}
