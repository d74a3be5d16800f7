package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"

	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/goxtc/goxtc/otelxtc"
)

// tracedHTTP gives each request a span, under that of its traceparent header, as otelhttp does.
func tracedHTTP(provider trace.TracerProvider, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := provider.Tracer("example").Start(ctx, r.Pattern, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		next(w, r.WithContext(ctx))
	}
}

// newProvider returns one that prints each span as it ends. A real service would use
// sdk.WithBatcher and an OTLP exporter, and shut the provider down before it exits.
func newProvider(w io.Writer) trace.TracerProvider {
	return otelxtc.WrapProvider(sdk.NewTracerProvider(sdk.WithSyncer(printer{w})))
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
