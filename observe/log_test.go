package observe_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/slogtest"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/xtc"
)

func asJSON(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, nil) }

func TestLogHandlerConforms(t *testing.T) {
	var out bytes.Buffer
	var h *observe.LogHandler
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		h = observe.NewLogHandler(&out, &observe.LogOptions{Format: asJSON})
		return h
	}, func(t *testing.T) (record map[string]any) {
		lt.OK(t, h.Flush(t.Context()))
		lt.OK(t, json.Unmarshal(out.Bytes(), &record))
		return record
	})
}

func TestLogHandlerNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, out := make(chan struct{}), new(strings.Builder)
		h := observe.NewLogHandler(writerFunc(func(p []byte) (int, error) {
			<-gate
			return out.Write(p)
		}), &observe.LogOptions{Bytes: 1000})
		reused := []byte("first")
		for range 100 {
			slog.New(h).Info("m", "b", reused)
			copy(reused, "later")
		}
		soon, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		lt.Is(t, h.Flush(soon), xtc.ErrTimeout)
		stuck := h.Stats()
		close(gate)
		lt.OK(t, h.Flush(t.Context()))
		lt.Equal(t, h.Stats(), observe.LogStats{Written: 100, Printed: stuck.Queued, Dropped: 100 - stuck.Queued})
		lt.Equal(t, out.Len() > 900 && out.Len() <= 1000 && strings.Count(out.String(), "first") == 1, true)

		slog.New(h).Info(strings.Repeat("x", 1000))
		slog.New(h).Info("the room is back")
		lt.OK(t, h.Flush(t.Context()))
		lt.Equal(t, h.Stats().Printed, stuck.Queued+1)
	})
}

func TestLogRecordsAreWholeAndAllCounted(t *testing.T) {
	const writers, each = 4, 1000
	var printed, writes uint64
	var latest [writers]int
	h := observe.NewLogHandler(writerFunc(func(p []byte) (int, error) {
		if writes++; writes%10 == 0 {
			return 0, errBoom
		}
		var r struct{ Writer, N int }
		if err := json.Unmarshal(p, &r); err != nil || r.N <= latest[r.Writer] {
			t.Errorf("%q after %v: %v", p, latest, err)
		}
		latest[r.Writer] = r.N
		printed++
		return len(p), nil
	}), &observe.LogOptions{Bytes: 4096, Format: asJSON})
	var all sync.WaitGroup
	for i := range writers {
		log := slog.New(h).With("Writer", i)
		all.Go(func() {
			for n := 1; n <= each; n++ {
				log.Info(hostile, "N", n)
				if s := h.Stats(); s.Written != s.Printed+s.Dropped+s.Queued {
					t.Errorf("%+v", s)
				}
				runtime.Gosched()
			}
		})
	}
	all.Wait()
	lt.OK(t, h.Flush(t.Context()))
	lt.Equal(t, h.Stats(), observe.LogStats{Written: writers * each, Printed: printed, Dropped: writers*each - printed})
}
