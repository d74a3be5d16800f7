package remotetest

import (
	"context"
	"errors"
	"testing"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestCallAllAndAMachinesInterceptor(t *testing.T) {
	greet := svr.NewMethod[string, string]("greet")
	machine := fsm.Def[int, int]{
		Init: func(*fsm.Machine[int, int]) (int, int, error) { return 0, 0, nil },
		Interceptors: []svr.Interceptor{func(ctx context.Context, _ svr.Invocation, next func(context.Context) error) error {
			if svr.Metadata(ctx, "user") == "" {
				return errors.ErrUnsupported
			}
			return next(ctx)
		}},
		Handle: func(_ *fsm.Machine[int, int], ev fsm.Event) error {
			word, reply, _ := fsm.Match(ev, greet)
			return reply.Send(word+svr.Metadata(ev.Context(), "user"), nil)
		},
	}
	withLink(t, machine, func(t *testing.T, p *proc.Proc, remote proc.PID, link *node.Link) {
		to, ctx := []proc.PID{remote, lt.Start(t, p, machine)}, svr.WithMetadata(p, "user", "a")
		answers, _ := greet.CallAll(p, to, "hello ")
		lt.Equal(t, answers[0].Err != nil && answers[1].Err != nil, true)
		answers, err := greet.CallAll(ctx, to, "hello ")
		lt.OK(t, err)
		lt.Equal(t, answers[0].Resp+answers[1].Resp, "hello ahello a")
		lt.OK(t, link.Close(p))
		answers, _ = greet.CallAll(ctx, to, "hello ")
		lt.Is(t, answers[0].Err, xtc.ErrNodeDown)
		lt.OK(t, answers[1].Err)
	})
}
