package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/postgres"
	"github.com/goxtc/goxtc/durable/sqlite"
	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// serve is one server of the bank, until its input ends.
func serve(ctx context.Context, database, etcd string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if etcd == "" {
		return serveAlone(ctx, database)
	}
	return serveInCluster(ctx, database, etcd)
}

func serveAlone(ctx context.Context, file string) error {
	store, err := sqlite.Open(ctx, file)
	if err != nil {
		return err
	}
	defer store.Close()
	return sup.Run(ctx, tree(durable.Config{Store: store}))
}

func serveInCluster(ctx context.Context, url, etcd string) error {
	store, err := postgres.Open(ctx, url, postgres.WithSchema("bank_example"))
	if err != nil {
		return err
	}
	defer store.Close()
	cfg := cluster.Config{
		Cluster: "bank", Endpoints: []string{etcd}, Lease: 2 * time.Second,
		Encoding: node.Encoding{Errors: []error{errAmount, errFunds}},
	}
	return cluster.Run(ctx, cfg, func(c *cluster.Cluster) sup.Tree {
		return tree(durable.Config{Store: store, Cluster: c})
	})
}

// tree stops its front before the bank, so that requests in progress finish.
func tree(cfg durable.Config) sup.Tree {
	cfg.Defs = []durable.AnyDef{accountDef}
	bank, err := durable.New(cfg)
	if err != nil {
		panic(err) // the Def is wrong
	}
	return sup.Tree{Children: []sup.Child{{Spec: bank}, {Spec: front(bank)}}}
}

// front serves HTTP on a free port of loopback, which it prints.
func front(bank *durable.System) proc.Spec {
	mux := http.NewServeMux()
	mux.Handle("POST /{account}/deposit", handler(bank, deposit))
	mux.Handle("POST /{account}/pay", handler(bank, pay))
	mux.Handle("POST /{account}/show", handler(bank, show))
	return xhttp.Server{
		Addr: "127.0.0.1:0", Handler: http.NewCrossOriginProtection().Handler(mux),
		Listening: func(addr net.Addr) { fmt.Println(addr) },
	}
}

func handler[Req any](bank *durable.System, m *svr.Method[Req, Account]) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var req Req
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&req); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx := durable.WithRequestID(r.Context(), r.Header.Get("Idempotency-Key"))
		switch account, err := m.Call(ctx, bank.Addr(accounts.ID(r.PathValue("account"))), req); {
		case err == nil:
			_ = json.NewEncoder(w).Encode(account) // a client that has gone will ask again
		case errors.Is(err, errFunds), errors.Is(err, errAmount), errors.Is(err, durable.ErrRequestID), errors.Is(err, xtc.ErrTooLarge):
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
