package aio_test

import (
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
)

func TestAServerThatAwaitsACompletionIsNotIdle(t *testing.T) {
	simulate(t, func(r rig) {
		f, completed := r.open("f"), false
		server, err := svr.Def[int]{
			Idle: 10 * time.Millisecond,
			Init: func(p *proc.Proc) (int, error) { return 0, f.StartSync(p, 0) },
			Info: func(_ int, _ *proc.Proc, m proc.Msg) error {
				_, completed = m.Value.(aio.Completion)
				return nil
			},
		}.Start(r.p)
		ok(r.t, err)
		if r.wait(server); !completed {
			r.t.Error("the server exited first")
		}
	}, sim.WithDiskLatency(time.Second))
}
