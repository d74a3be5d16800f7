package otelxtc_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/otelxtc"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func method(name string) *svr.Method[string, string] { return svr.NewMethod[string, string](name) }

// traced runs f under a root span, and checks every span's path, kind and status.
func traced(t *testing.T, f func(ctx context.Context, t *testing.T, interceptors []svr.Interceptor), want ...string) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		recorder := tracetest.NewSpanRecorder()
		provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
		user, _ := baggage.Parse("user=a")
		ctx, root := otelxtc.WrapProvider(provider).Tracer("test").Start(baggage.ContextWithBaggage(p, user), "root")
		f(ctx, t, []svr.Interceptor{otelxtc.Interceptor(otelxtc.WithTracerProvider(provider))})
		time.Sleep(10 * time.Second)

		paths := map[trace.SpanID]string{}
		for _, s := range recorder.Started() {
			paths[s.SpanContext().SpanID()] = paths[s.Parent().SpanID()] + "/" + s.Name()
		}
		var got []string
		for _, s := range recorder.Ended() {
			lt.Equal(t, s.SpanContext().TraceID(), root.SpanContext().TraceID())
			got = append(got, strings.TrimSpace(fmt.Sprint(paths[s.SpanContext().SpanID()], " ", s.SpanKind(), " ", s.Status().Description)))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func server(interceptors []svr.Interceptor, handlers map[string]func(context.Context) error) svr.Def[int] {
	d := svr.Def[int]{Init: func(*proc.Proc) (int, error) { return 0, nil }, Interceptors: interceptors}
	for name, f := range handlers {
		d.Routes = append(d.Routes, svr.Handle(method(name), func(_ int, ctx context.Context, _ string) (string, error) {
			return baggage.FromContext(ctx).String(), f(ctx)
		}))
	}
	return d
}

func TestCallsAndCastsAcrossNodes(t *testing.T) {
	traced(t, func(ctx context.Context, t *testing.T, interceptors []svr.Interceptor) {
		loop := lt.New(t)
		near, err := node.New(proc.From(ctx).Loop(), node.Config{})
		lt.OK(t, err)
		far, err := node.New(loop, node.Config{})
		lt.OK(t, err)
		a, b := net.Pipe()
		go func() { _, _ = far.Accept(context.Background(), xnet.Wrap(b)) }()
		_, err = near.Connect(ctx, xnet.Wrap(a))
		lt.OK(t, err)

		last := lt.Start(t, ctx, server(interceptors, map[string]func(context.Context) error{"back": func(context.Context) error { return nil }}))
		back := far.Import(near.Export(last))
		machine := fsm.Def[int, int]{
			Interceptors: interceptors,
			Init:         func(*fsm.Machine[int, int]) (int, int, error) { return 0, 0, nil },
			Handle: func(_ *fsm.Machine[int, int], ev fsm.Event) error {
				_, reply, _ := fsm.Match(ev, method("machine"))
				return reply.Send(method("back").Call(ev.Context(), back, ""))
			},
		}
		remote := near.Import(far.Export(lt.Start(t, ctx, machine, proc.WithLoop(loop))))
		user, err := method("machine").Call(ctx, remote, "")
		lt.OK(t, err)
		lt.Equal(t, user, "user=a")

		ctx, span := trace.SpanFromContext(ctx).TracerProvider().Tracer("library").Start(ctx, "inner")
		lt.OK(t, method("machine").Cast(ctx, remote, ""))
		span.End()

		// The longest trace state that an HTTP client may send would not fit in a call's metadata.
		var state trace.TraceState
		for i := range 32 {
			state, err = state.Insert(fmt.Sprintf("k%0255d", i), strings.Repeat("v", 256))
			lt.OK(t, err)
		}
		ctx, _ = span.TracerProvider().Tracer("library").Start(trace.ContextWithSpanContext(ctx, span.SpanContext().WithTraceState(state)), "large")
		_, err = method("machine").Call(ctx, remote, "")
		lt.OK(t, err)
	}, "/root/inner internal", "/root/inner/large/machine server", "/root/inner/large/machine/back server", "/root/inner/machine consumer",
		"/root/inner/machine/back server", "/root/machine server", "/root/machine/back server")
}

func TestDurableMessagesAndTimers(t *testing.T) {
	traced(t, func(ctx context.Context, t *testing.T, interceptors []svr.Interceptor) {
		const kind durable.Kind = "k"
		route := func(name string, f func(context.Context) error) svr.Route[*int] {
			return svr.Handle(method(name), func(_ *int, ctx context.Context, _ string) (string, error) { return "", f(ctx) })
		}
		system, err := durable.New(durable.Config{Store: memory.New(), Defs: []durable.AnyDef{durable.Def[int]{
			Kind: kind, Interceptors: interceptors, Idle: time.Second, Routes: []svr.Route[*int]{
				route("call", func(ctx context.Context) error { return durable.Send(ctx, method("message"), kind.ID("b"), "") }),
				route("message", func(ctx context.Context) error {
					return durable.SetTimer(ctx, "t", time.Now().Add(5*time.Second), method("timer"), "")
				}),
				route("timer", func(context.Context) error { return nil }),
			},
		}}})
		lt.OK(t, err)
		lt.Start(t, ctx, system)
		_, err = method("call").Call(ctx, system.Addr(kind.ID("a")), "")
		lt.OK(t, err)
		lt.OK(t, method("timer").Cast(ctx, system.Addr(kind.ID("a")), ""))
	}, "/root/call server", "/root/call/message consumer", "/root/call/message/timer consumer", "/root/timer consumer")
}

func TestStatus(t *testing.T) {
	traced(t, func(ctx context.Context, t *testing.T, interceptors []svr.Interceptor) {
		handlers := map[string]func(context.Context) error{
			"fails":  func(context.Context) error { return errors.New("no") },
			"panics": func(context.Context) error { panic("oops") },
			"stops":  func(context.Context) error { return svr.Stop(nil) },
		}
		for name := range handlers {
			_, err := method(name).Call(ctx, lt.Start(t, ctx, server(interceptors, handlers)), "")
			lt.Equal(t, err == nil, name == "stops")
		}
	}, "/root/fails server no", "/root/panics server panic", "/root/stops server")
}
