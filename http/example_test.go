package xhttp_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/sup"
)

func ExampleServer() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	err := sup.Run(ctx, sup.Tree{Children: []sup.Child{
		{ID: "http", Spec: xhttp.Server{Addr: "127.0.0.1:8080", Handler: mux}},
	}})
	if err != nil {
		log.Fatal(err)
	}
}
