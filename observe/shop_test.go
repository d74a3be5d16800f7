package observe_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

// A proxy stands before a service under another prefix, and can hold up its answers.
type proxy struct {
	*httptest.Server
	page    string // its URL
	backend atomic.Pointer[url.URL]
	frozen  sync.RWMutex
}

func newProxy(t *testing.T, l *xtc.Loop) *proxy {
	p := new(proxy)
	p.serve(t, l)
	forward := &httputil.ReverseProxy{
		Transport:    &http.Transport{DisableKeepAlives: true},
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(p.backend.Load()) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	p.Server = httptest.NewServer(http.StripPrefix("/ops/shop", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.frozen.RLock()
		defer p.frozen.RUnlock()
		forward.ServeHTTP(w, r)
	})))
	t.Cleanup(p.Close)
	p.page = p.URL + "/ops/shop/"
	return p
}

// serve puts l behind p, in place of any other.
func (p *proxy) serve(t *testing.T, l *xtc.Loop) {
	mux := http.NewServeMux()
	mux.Handle("/debug/xtc/", observe.Handler(l))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.backend.Store(&url.URL{Scheme: "http", Host: server.Listener.Addr().String(), Path: "/debug/xtc"})
}

// connect links each loop to the next, and returns what gives the first the PID of a process of the last.
func connect(t *testing.T, loops ...*xtc.Loop) func(proc.PID) proc.PID {
	t.Helper()
	nodes, first := make([]*node.Node, len(loops)), node.ID(rand.Uint64()>>1+1)
	for i, l := range loops {
		config := node.Config{ID: first + node.ID(i)}
		if i == 0 && len(loops) > 2 { // or it would borrow the next one's link, as they are in one program
			config.Via = first + 1
		}
		var err error
		nodes[i], err = node.New(l, config)
		if lt.OK(t, err); i > 0 {
			a, b := net.Pipe()
			go nodes[i].Accept(t.Context(), xnet.Wrap(b)) //nolint:errcheck // Connect would fail too
			_, err = nodes[i-1].Connect(t.Context(), xnet.Wrap(a))
			lt.OK(t, err)
		}
	}
	return func(pid proc.PID) proc.PID { return nodes[0].Import(nodes[len(nodes)-1].Export(pid)) }
}

// A shop is a small service with some trouble in it.
type shop struct {
	*proxy
	t    *testing.T
	loop *xtc.Loop
	root proc.PID

	ledgerDown atomic.Bool
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, loop: lt.New(t, xtc.WithStallThreshold(2*time.Second))}
	l, other := s.loop, lt.New(t)
	s.proxy = newProxy(t, l)
	lt.OK(t, observe.StartRecording(l, nil))

	method := svr.NewMethod[time.Duration, int]
	place, reserve, charge, quote := method("orders.place"), method("stock.reserve"), method("payments.charge"), method("rates.quote")
	rates := connect(t, l, other)(lt.Start(t, t.Context(), serving(quote), proc.WithLoop(other)))
	client := func(m *svr.Method[time.Duration, int], to proc.Addr, takes time.Duration) proc.Func {
		return func(p *proc.Proc) error {
			for p.Sleep(rand.N(40*time.Millisecond)) == nil {
				ctx, cancel := context.WithTimeout(p, time.Second)
				_, _ = m.Call(ctx, to, takes/2+rand.N(takes+1))
				cancel()
			}
			return nil
		}
	}
	workers := sup.Tree{MaxRestarts: 100, MinBackoff: 10 * time.Millisecond, MaxBackoff: 3 * time.Second}
	for i := range 29 {
		workers.Children = append(workers.Children, sup.Child{Name: fmt.Sprintf("job-%02d", i), Spec: obey})
	}
	workers.Children = append(workers.Children, sup.Child{Name: "ledger", Spec: proc.Init(func(*proc.Proc) (proc.Body, error) {
		if s.ledgerDown.Load() {
			return nil, errors.New("database refused the login")
		}
		return obey, nil
	})})
	s.root = lt.Start(t, t.Context(), sup.Tree{MaxRestarts: 1000, Children: []sup.Child{
		{Name: "orders", Spec: serving(place)},
		{Name: "mailer", Spec: obey},
		{Name: "audit-log", Spec: deaf, Options: []proc.Option{proc.WithMailboxCap(1000)}},
		{Name: "thumbnails", Spec: child.Spec(struct{}{}, xproc.Config{})},
		{ID: "backend", Spec: sup.Tree{Children: []sup.Child{{Name: "stock", Spec: serving(reserve)}, {Name: "payments", Spec: serving(charge)}}}},
		{ID: "workers", Spec: workers},
		{ID: "frontend", Spec: sup.Tree{Children: []sup.Child{
			{ID: "web", Spec: client(place, s.named("orders"), 0)}, {ID: "basket", Spec: client(reserve, s.named("stock"), time.Millisecond)},
			{ID: "checkout", Spec: client(charge, s.named("payments"), 750*time.Millisecond)},
			{ID: "pricing", Spec: client(quote, rates, 500*time.Millisecond)}, {ID: "gallery", Spec: client(nap, s.named("thumbnails"), 500*time.Millisecond)},
		}}},
	}}, proc.WithLoop(l), proc.WithName("shop"))
	for range 730 {
		lt.OK(t, s.pid("audit-log").Send([]byte("a secret payload")))
	}
	return s
}

func (s *shop) named(name string) proc.Addr { return proc.Named(s.loop, name) }

func (s *shop) pid(name string) proc.PID {
	s.t.Helper()
	pid, err := s.named(name).Resolve(s.t.Context())
	lt.OK(s.t, err)
	return pid
}

// tell has a process that obeys run f.
func (s *shop) tell(name string, f func(*proc.Proc) error) {
	s.t.Helper()
	lt.OK(s.t, s.pid(name).SendValue(f))
}

// crash returns once the process has exited.
func (s *shop) crash(name, reason string) proc.PID {
	s.t.Helper()
	pid := s.pid(name)
	lt.OK(s.t, errors.Join(pid.SendValue(func(*proc.Proc) error { return errors.New(reason) }), pid.Wait(s.t.Context())))
	return pid
}

func (s *shop) breakLedger() {
	s.ledgerDown.Store(true)
	s.crash("ledger", "connection lost")
}

// jam has job-01 wait, under no context of its own, for a server that is stuck until the test ends.
func (s *shop) jam() {
	stuck, export := make(chan struct{}), svr.NewMethod[int, int]("reports.export")
	s.t.Cleanup(func() { close(stuck) })
	reports := lt.Start(s.t, s.t.Context(), svr.Def[int]{
		Init:   func(*proc.Proc) (int, error) { return 0, nil },
		Routes: []svr.Route[int]{svr.Handle(export, func(int, context.Context, int) (int, error) { <-stuck; return 0, nil })},
	}, proc.WithLoop(s.loop), proc.WithName("reports"))
	s.tell("job-01", func(*proc.Proc) error {
		_, err := export.Call(context.Background(), reports, 0)
		return err
	})
}

// addDurable starts a durable server that has a state and a timer.
func (s *shop) addDurable() {
	const kind durable.Kind = "basket"
	put := svr.NewMethod[string, int]("basket.put")
	system, err := durable.New(durable.Config{Store: memory.New(), Defs: []durable.AnyDef{durable.Def[string]{
		Kind: kind, Routes: []svr.Route[*string]{svr.Handle(put, func(state *string, ctx context.Context, item string) (int, error) {
			*state = item
			return 0, durable.SetTimer(ctx, "expire", time.Now().Add(time.Hour), put, item)
		})},
	}}})
	lt.OK(s.t, err)
	_, err = sup.StartChild(s.t.Context(), s.root, sup.Child{ID: "baskets", Spec: system})
	lt.OK(s.t, err)
	_, err = put.Call(s.t.Context(), system.Addr(kind.ID("b-1")), "a secret item")
	lt.OK(s.t, err)
}

func bare(pid proc.PID) string { return strings.Trim(pid.String(), "<>") }
