package proc

import (
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// Sleep waits for d, whatever mail arrives. It fails if the process is stopped.
func (p *Proc) Sleep(d time.Duration) error { return p.core().Sleep(d) }

// A Timer delivers a value to the process that set it and ends with that process.
// Its ticks need no mailbox room. The zero Timer is stopped.
type Timer struct{ t *core.Timer }

// After delivers v as a message's Value once d has passed. It panics if v is a
// [Down] or an [Exit].
func (p *Proc) After(d time.Duration, v any) Timer { return p.timer(d, 0, v) }

// Every is After, repeated. At most one tick is queued, so a slow receiver misses
// some. It panics if d is not positive.
func (p *Proc) Every(d time.Duration, v any) Timer {
	if d <= 0 {
		panic("proc: non-positive interval for Every")
	}
	return p.timer(d, d, v)
}

func (p *Proc) timer(d, period time.Duration, v any) Timer {
	if err := forged(v); err != nil {
		panic(err)
	}
	return Timer{p.core().After(d, period, v)}
}

// Stop ends the timer, and also withdraws a queued tick.
func (t Timer) Stop() {
	if t.t != nil {
		t.t.Stop()
	}
}
