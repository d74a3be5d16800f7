package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/postgres"
	"github.com/goxtc/goxtc/durable/sqlite"
	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
)

const databaseVar, etcdVar = "LAB_DATABASE", "LAB_ETCD"

// The test program is also each node, which serves until its input ends.
func TestMain(m *testing.M) {
	if database := os.Getenv(databaseVar); database == "" {
		m.Run()
	} else if err := serve(database, os.Getenv(etcdVar)); err != nil {
		log.Fatal(err)
	}
}

func serve(database, etcd string) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	tree := func(cfg durable.Config) sup.Tree {
		cfg.Defs = []durable.AnyDef{ledger.Def(100 * time.Millisecond)}
		s := must(durable.New(cfg))
		return sup.Tree{Children: []sup.Child{{Spec: s}, {Spec: front(s)}}}
	}
	if etcd == "" {
		return sup.Run(ctx, tree(durable.Config{Store: must(sqlite.Open(ctx, database))}))
	}
	store := must(postgres.Open(ctx, database))
	cfg := cluster.Config{Cluster: "lab", Endpoints: []string{etcd}, Lease: lease, Encoding: encoding}
	return cluster.Run(ctx, cfg, func(c *cluster.Cluster) sup.Tree { return tree(durable.Config{Store: store, Cluster: c}) })
}

// A question is an Op, or else asks for the accounts of Audit once no task is left.
type question struct {
	Key, ID string
	Op      ledger.Op
	Audit   []string
}

type answer struct {
	Ops      int
	Accounts map[string]ledger.Account
	Botched  bool
	Failure  string
}

func front(s *durable.System) proc.Spec {
	handle := func(w http.ResponseWriter, r *http.Request) {
		var q question
		if json.NewDecoder(r.Body).Decode(&q) != nil {
			panic(http.ErrAbortHandler)
		}
		var a answer
		var err error
		if q.Audit == nil {
			a.Ops, err = ledger.Do.Call(durable.WithRequestID(r.Context(), q.ID), s.Addr(ledger.Kind.ID(q.Key)), q.Op)
		} else if err = ledger.Settle(r.Context(), s, func(d time.Duration) error { time.Sleep(d); return nil }); err == nil {
			a.Accounts, err = ledger.Accounts(r.Context(), s, q.Audit)
		}
		if a.Botched = errors.Is(err, ledger.ErrBotched); err != nil {
			a.Failure = err.Error()
		}
		_ = json.NewEncoder(w).Encode(a) // the client may have given up
	}
	return xhttp.Server{Addr: "127.0.0.1:0", Handler: http.HandlerFunc(handle), Listening: func(addr net.Addr) { fmt.Println(addr) }}
}
