package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/goxtc/goxtc/svr"
)

// traced gives each handler a span, under that of its caller.
func traced(tracer trace.Tracer) svr.Interceptor {
	return func(ctx context.Context, in svr.Invocation, next func(context.Context) error) error {
		ctx, span := begin(ctx, tracer, in.Method, &metadata{ctx})
		defer span.End()
		err := next(ctx)
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		return err
	}
}

// tracedHTTP gives each request a span, under that of its traceparent header.
func tracedHTTP(tracer trace.Tracer, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, span := begin(r.Context(), tracer, r.Pattern, propagation.HeaderCarrier(r.Header))
		defer span.End()
		next(w, r.WithContext(ctx))
	}
}

// begin starts a span under the one that from names. Calls made under the new context
// carry it as metadata, which unlike a context's values reaches other OS processes.
func begin(ctx context.Context, tracer trace.Tracer, name string, from propagation.TextMapCarrier) (context.Context, trace.Span) {
	var w3c propagation.TraceContext
	ctx, span := tracer.Start(w3c.Extract(ctx, from), name, trace.WithSpanKind(trace.SpanKindServer))
	onward := &metadata{ctx}
	w3c.Inject(ctx, onward)
	return onward.ctx, span
}

// metadata is call metadata as a propagator sees it.
type metadata struct{ ctx context.Context }

func (m *metadata) Get(key string) string { return svr.Metadata(m.ctx, key) }

func (m *metadata) Set(key, value string) { m.ctx = svr.WithMetadata(m.ctx, key, value) }

func (m *metadata) Keys() (keys []string) {
	for key := range svr.AllMetadata(m.ctx) {
		keys = append(keys, key)
	}
	return keys
}

// newTracer returns a tracer that prints each span as it ends. A real service would use
// sdk.WithBatcher and an OTLP exporter, and shut the provider down before it exits.
func newTracer(w io.Writer) trace.Tracer {
	return sdk.NewTracerProvider(sdk.WithSyncer(printer{w})).Tracer("example/tracing")
}

type printer struct{ w io.Writer }

func (p printer) ExportSpans(_ context.Context, spans []sdk.ReadOnlySpan) error {
	for _, s := range spans {
		if _, err := fmt.Fprintf(p.w, "trace %s span %s parent %s os-pid %d %q %s\n", s.SpanContext().TraceID(),
			s.SpanContext().SpanID(), s.Parent().SpanID(), os.Getpid(), s.Name(), s.Status().Code); err != nil {
			return err
		}
	}
	return nil
}

func (printer) Shutdown(context.Context) error { return nil }
