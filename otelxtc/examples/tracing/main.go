// Tracing follows one OpenTelemetry trace through an HTTP request, a call to a local
// server and its call to a server in a child OS process. It prints each span as it ends.
//
//	go run .
//	curl 127.0.0.1:8080/order/tea
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"

	"go.opentelemetry.io/otel/trace"

	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/otelxtc"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
)

var (
	place = svr.NewMethod[string, int]("orders.place")
	quote = svr.NewMethod[string, int]("prices.quote")
)

// prices runs in the child, which has a provider of its own.
var prices = xproc.NewEntry("prices", func(cents map[string]int) proc.Spec {
	return svr.Def[map[string]int]{
		Init:         func(*proc.Proc) (map[string]int, error) { return cents, nil },
		Interceptors: []svr.Interceptor{otelxtc.Interceptor(otelxtc.WithTracerProvider(newProvider(os.Stdout)))},
		Routes: []svr.Route[map[string]int]{svr.Handle(quote, func(cents map[string]int, _ context.Context, item string) (int, error) {
			price, ok := cents[item]
			if !ok {
				return 0, fmt.Errorf("no price for %q", item)
			}
			return price, nil
		})},
	}
})

func orders(provider trace.TracerProvider, child xproc.Config) svr.Def[proc.PID] {
	return svr.Def[proc.PID]{
		Init: func(p *proc.Proc) (proc.PID, error) {
			return prices.Spec(map[string]int{"tea": 350, "coffee": 420}, child).Start(p, proc.WithLink())
		},
		Interceptors: []svr.Interceptor{otelxtc.Interceptor(otelxtc.WithTracerProvider(provider))},
		Routes: []svr.Route[proc.PID]{svr.Handle(place, func(prices proc.PID, ctx context.Context, item string) (int, error) {
			return quote.Call(ctx, prices, item)
		})},
	}
}

// start starts the two servers, and returns the HTTP side.
func start(p *proc.Proc, provider trace.TracerProvider, child xproc.Config) (http.Handler, error) {
	pid, err := orders(provider, child).Start(p, proc.WithLink())
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /order/{item}", tracedHTTP(provider, func(w http.ResponseWriter, r *http.Request) {
		cents, err := place.Call(r.Context(), pid, r.PathValue("item"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		fmt.Fprintln(w, cents, "cents")
	}))
	return mux, nil
}

func serve(p *proc.Proc, addr string) error {
	handler, err := start(p, newProvider(os.Stdout), xproc.Config{})
	if err != nil {
		return err
	}
	server := xhttp.Server{Addr: addr, Handler: handler, Listening: func(a net.Addr) { log.Printf("try: curl %v/order/tea", a) }}
	pid, err := server.Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	return pid.Wait(p)
}

func main() {
	xproc.Main(prices)
	addr := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := proc.Run(ctx, func(p *proc.Proc) error { return serve(p, *addr) })
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
