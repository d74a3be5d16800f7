// Package otelxtc follows OpenTelemetry traces through calls, casts, other nodes, and durable
// messages and timers. It is a module of its own.
//
// [Interceptor] gives each run of a handler a span. Within one program a span reaches the next
// handler in the context. To reach another node, or to be stored with a durable message, it must
// be in the call's metadata too. Interceptor puts its own spans there, and [WrapProvider] all others.
package otelxtc

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// ScopeName is the instrumentation scope of the Interceptor's spans.
const ScopeName = "github.com/goxtc/goxtc/otelxtc"

// An Option changes a default.
type Option func(*config)

type config struct {
	provider   trace.TracerProvider
	propagator propagation.TextMapPropagator
}

// WithTracerProvider says where the Interceptor's spans come from. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.provider = p } }

// WithPropagators says how a span is written as metadata, on which all nodes must agree. The
// default is W3C trace context and baggage, and not the global propagator, which does nothing
// until it is set.
func WithPropagators(p propagation.TextMapPropagator) Option {
	return func(c *config) { c.propagator = p }
}

func newConfig(opts []Option) (c config) {
	for _, opt := range opts {
		opt(&c)
	}
	if c.provider == nil {
		c.provider = otel.GetTracerProvider()
	}
	if c.propagator == nil {
		c.propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	return c
}

// Interceptor gives each run of a handler a span that is named after the method, under the
// caller's. It suits the Interceptors of svr.Def, fsm.Def and durable.Def.
//
// The span of a call is of the kind server. That of a cast, or of a durable message or timer, is
// of the kind consumer. It ends when the handler returns, which may be before a deferred reply or
// a commit. An error or a panic sets its status.
func Interceptor(opts ...Option) svr.Interceptor {
	c := newConfig(opts)
	tracer := c.provider.Tracer(ScopeName)
	return func(ctx context.Context, in svr.Invocation, next func(context.Context) error) error {
		if !trace.SpanContextFromContext(ctx).IsValid() { // else the caller is local, and this is its latest span
			ctx = c.propagator.Extract(ctx, propagation.MapCarrier(maps.Collect(svr.AllMetadata(ctx))))
		}
		kind := trace.SpanKindServer
		if in.Cast {
			kind = trace.SpanKindConsumer
		}
		ctx, span := tracer.Start(ctx, in.Method, trace.WithSpanKind(kind),
			trace.WithAttributes(attribute.String("rpc.system.name", "goxtc"), attribute.String("rpc.method", in.Method)))
		defer span.End()
		if p := proc.From(ctx); p != nil && span.IsRecording() {
			span.SetAttributes(attribute.Stringer("goxtc.pid", p.Self()))
		}
		returned := false
		defer func() {
			if !returned {
				span.SetStatus(codes.Error, "panic")
			}
		}()
		err := next(inject(ctx, c.propagator))
		returned = true
		if !exits.ClassOf(exits.Reason(err)).Orderly() {
			span.SetStatus(codes.Error, err.Error())
		}
		return err
	}
}

// WrapProvider returns a provider like p whose spans are in their context's call metadata too. So a
// span from otelhttp, or one of your own, is the parent of the handlers that are called under it,
// wherever those run. Give the result to [otel.SetTracerProvider].
func WrapProvider(p trace.TracerProvider, opts ...Option) trace.TracerProvider {
	return provider{p, newConfig(opts).propagator}
}

type provider struct {
	trace.TracerProvider
	propagator propagation.TextMapPropagator
}

func (p provider) Tracer(name string, opts ...trace.TracerOption) trace.Tracer {
	return tracer{p.TracerProvider.Tracer(name, opts...), p}
}

type tracer struct {
	trace.Tracer
	provider provider
}

func (t tracer) Start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	ctx, inner := t.Tracer.Start(ctx, name, opts...)
	s := span{inner, t.provider}
	return inject(trace.ContextWithSpan(ctx, s), t.provider.propagator), s
}

// A span leads back to the wrapper, since libraries get their tracer from the span that they find.
type span struct {
	trace.Span
	provider provider
}

func (s span) TracerProvider() trace.TracerProvider { return s.provider }

// maxInjected leaves the program a quarter of the 16 KiB past which metadata fails a call. Baggage
// and trace state come from HTTP clients, and may be longer than that.
const maxInjected = 12 << 10

// inject writes ctx's span and baggage as its metadata, in place of any earlier ones. It leaves
// out the longest fields if all do not fit.
func inject(ctx context.Context, p propagation.TextMapPropagator) context.Context {
	fields := propagation.MapCarrier{}
	for _, key := range p.Fields() {
		fields[key] = ""
	}
	p.Inject(ctx, fields)
	room, shortestFirst := maxInjected, func(a, b string) int { return cmp.Or(len(fields[a])-len(fields[b]), cmp.Compare(a, b)) }
	for _, key := range slices.SortedFunc(maps.Keys(fields), shortestFirst) {
		value := fields[key]
		if room -= len(value); room < 0 {
			value = ""
		}
		if value != svr.Metadata(ctx, key) {
			ctx = svr.WithMetadata(ctx, key, value)
		}
	}
	return ctx
}
