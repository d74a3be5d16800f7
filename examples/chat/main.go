// Chat is a chat service in which no acknowledged message is lost, repeated or reordered, whatever
// is killed. README.md says how to run it.
//
// Read room.go, then session.go, then this file. The demo is in demo.go and client.go.
package main

import (
	"context"
	"embed"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/postgres"
	"github.com/goxtc/goxtc/durable/sqlite"
	xhttp "github.com/goxtc/goxtc/http"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/ws"
	"github.com/goxtc/goxtc/xtc"
)

var (
	addr  = flag.String("addr", "127.0.0.1:8080", "where to serve HTTP")
	db    = flag.String("db", "chat.db", "an SQLite file, or a postgres:// URL")
	etcd  = flag.String("etcd", "", "etcd's endpoints, with commas between; by default one runs inside this program")
	lease = flag.Duration("lease", 10*time.Second, "how long a silent node stays in the cluster")
)

const maxProcs = 100_000 // a browser takes two, and an active room one

//go:embed index.html chat.js chat.css
var page embed.FS

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	switch args := strings.Join(flag.Args(), " "); args {
	case "":
		err = serve(ctx)
	case "demo":
		err = demo(ctx, os.Stdout)
	default:
		err = fmt.Errorf("unknown arguments %q: give flags, or demo", args)
	}
	if err != nil {
		log.Fatal(err)
	}
}

type store interface {
	durable.Store
	Close() error
}

func openStore(ctx context.Context) (store, error) {
	if strings.Contains(*db, "://") {
		return postgres.Open(ctx, *db)
	}
	return sqlite.Open(ctx, *db)
}

func serve(ctx context.Context) error {
	store, err := openStore(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	endpoints := strings.Split(*etcd, ",")
	if *etcd == "" { // a cluster of one runs the same code as a cluster of many
		server, err := devetcd.Start(ctx, devetcd.Config{})
		if err != nil {
			return err
		}
		defer server.Close()
		endpoints = server.Endpoints()
	}
	config := cluster.Config{
		Cluster: "chat", Name: *addr, Endpoints: endpoints, Lease: *lease,
		Encoding: node.Encoding{Types: []node.Type{node.NewType[Line]("chat.line")}},
	}
	return cluster.Run(ctx, config, func(c *cluster.Cluster) sup.Tree { return tree(c, store) }, xtc.WithMaxProcs(maxProcs))
}

// tree stops in reverse: first the browsers are sent away, and then the rooms move to other nodes.
func tree(c *cluster.Cluster, store durable.Store) sup.Tree {
	system, err := durable.New(durable.Config{Store: store, Cluster: c, Defs: []durable.AnyDef{roomDef(c)}})
	if err != nil {
		panic(err) // only a mistake in the Def
	}
	_ = observe.StartRecording(c.Loop(), nil) // for the live view's histories; only bad options fail
	listening := func(a net.Addr) { fmt.Printf("listening on http://%v\n", a) }
	return sup.Tree{Children: []sup.Child{
		{ID: "rooms", Spec: system, Shutdown: time.Minute},
		{ID: "http", Spec: xhttp.Server{Addr: *addr, Handler: routes(c, system), Listening: listening}},
	}}
}

func routes(c *cluster.Cluster, system *durable.System) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.FileServerFS(page).ServeHTTP(w, r)
	})
	mux.Handle("GET /socket", ws.Handler{MaxMessage: 64 << 10, Conn: func(conn *ws.Conn) proc.Spec { return newSession(c, system, conn) }})
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := c.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	live := http.StripPrefix("/live", observe.Handler(c.Loop()))
	mux.HandleFunc("GET /live/", func(w http.ResponseWriter, r *http.Request) {
		if from, _ := netip.ParseAddrPort(r.RemoteAddr); !from.Addr().IsLoopback() {
			http.Error(w, "the live view is for this machine only", http.StatusForbidden)
			return
		}
		live.ServeHTTP(w, r)
	})
	return mux
}
