package otelxtc_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/goxtc/goxtc/otelxtc"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func Example() {
	exporter := tracetest.NewInMemoryExporter()
	provider := sdk.NewTracerProvider(sdk.WithSyncer(exporter))
	otel.SetTracerProvider(otelxtc.WrapProvider(provider))

	quote := svr.NewMethod[string, int]("prices.quote")
	prices := svr.Def[int]{
		Interceptors: []svr.Interceptor{otelxtc.Interceptor()},
		Init:         func(*proc.Proc) (int, error) { return 350, nil },
		Routes:       []svr.Route[int]{svr.Handle(quote, func(cents int, _ context.Context, _ string) (int, error) { return cents, nil })},
	}
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		pid, err := prices.Start(p)
		if err != nil {
			return err
		}
		ctx, span := otel.Tracer("shop").Start(p, "checkout")
		defer span.End()
		_, err = quote.Call(ctx, pid, "tea")
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	spans := exporter.GetSpans()
	fmt.Println(spans[0].Name, "is under", spans[1].Name+":", spans[0].Parent.Equal(spans[1].SpanContext))
	// Output: prices.quote is under checkout: true
}
