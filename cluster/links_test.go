package cluster_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devca"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xtc"
)

func TestSimultaneousDials(t *testing.T) {
	b := newBed(t)
	var nodes []*member
	for i := range 5 {
		m := b.join(func(c *cluster.Config) { c.TLS = nil })
		b.start(m, b.holder(m, fmt.Sprint(i), cluster.Token(i)), proc.WithName("h"))
		nodes = append(nodes, m)
	}
	if n := node.StatsOf(nodes[0].loop).Opened; n != 0 {
		t.Fatal(n, "links before any mail")
	}
	var wg sync.WaitGroup
	for _, from := range nodes {
		for i, to := range nodes {
			wg.Go(func() {
				if got, err := token.Call(b.ctx, from.NamedOn(to.Self().ID, "h"), struct{}{}); err != nil || got != cluster.Token(i) {
					t.Error(got, err)
				}
			})
		}
	}
	wg.Wait()
	for _, m := range nodes {
		if s := node.StatsOf(m.loop); s.Links != 4 || s.Opened != 4 {
			t.Errorf("%+v", s)
		}
	}
}

func TestBrokenLinkIsDialledAgain(t *testing.T) {
	b := newBed(t)
	x := b.join()
	b.start(x, b.holder(x, "h", 1), proc.WithName("h"))
	wire := b.cable(x.Self().Addr)
	y := b.join()
	b.readvertise(y, x.Self().ID, wire.Addr().String())
	pid := must(y.NamedOn(x.Self().ID, "h").Resolve(b.ctx))
	down := b.monitor(y, pid)
	wire.pull(true)
	b.is(recv(b, down), xtc.ErrNodeDown)
	_, err := token.Call(b.ctx, pid, struct{}{})
	b.is(err, xtc.ErrNodeDown)
	wire.pull(false)
	b.ask(pid)
}

// readvertise writes a member's record, and waits for m to see it.
func (b *bed) readvertise(m *member, id node.ID, addr string) {
	must(admin.Put(b.ctx, b.root()+"w/member/"+id.String(), fmt.Sprintf(`{"addr":%q,"versions":[2,3]}`, addr)))
	b.eventually("the record", func() bool {
		for _, got := range m.Members() {
			if got.ID == id && got.Addr == addr {
				return true
			}
		}
		return false
	})
}

// A program that restarts has its old address while its old lease runs on.
func TestDialForAnOldIncarnationDisturbsNothing(t *testing.T) {
	b := newBed(t)
	x, y := b.join(), b.join()
	b.start(x, b.holder(x, "h", 1), proc.WithName("h"))
	to := y.NamedOn(x.Self().ID, "h")
	b.ask(to)
	b.readvertise(y, 7, x.Self().Addr)
	_, err := y.NamedOn(7, "h").Resolve(b.ctx)
	b.is(err, xtc.ErrNodeDown)
	b.ask(to)
	if s := node.StatsOf(x.loop); s.Opened != 1 || s.Broken != 0 {
		t.Errorf("%+v", s)
	}
}

func TestWhoGetsALink(t *testing.T) {
	b := newBed(t)
	m := b.join()
	b.start(m, b.holder(m, "h", 1), proc.WithName("h"))
	good, foreign := must(authority.Issue()), must(must(devca.New()).Issue())
	foreign.RootCAs = good.RootCAs
	foreign.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &foreign.Certificates[0], nil }
	sibling := b.join(func(c *cluster.Config) { c.Cluster += "-other" })
	b.readvertise(m, 7, "127.0.0.1:1")
	for _, c := range []struct {
		what, cluster string
		tls           *tls.Config
		id            node.ID
		want          bool
	}{
		{"no TLS", b.name, nil, 7, false},
		{"no certificate", b.name, &tls.Config{RootCAs: good.RootCAs}, 7, false},
		{"a foreign certificate", b.name, foreign, 7, false},
		{"another host's certificate", b.name, must(authority.Issue("other.test")), 7, false},
		{"another cluster's name", b.name + "-other", good, 7, false},
		{"another cluster's member", b.name, good, sibling.Self().ID, false},
		{"no membership", b.name, good, 8, false},
		{"all in order", b.name, good, 7, true},
	} {
		n := must(node.New(b.loop(), node.Config{ID: c.id}))
		var conn *xnet.Conn
		var err error
		if c.tls == nil {
			conn, err = xnet.Dial(b.ctx, "tcp", m.Self().Addr)
		} else {
			conn, err = xtls.Dial(b.ctx, "tcp", m.Self().Addr, c.tls)
		}
		if err == nil {
			_ = conn.SendFrame(b.ctx, fmt.Appendf(nil, "goxtc-cluster/2 %v %s", m.Self().ID, c.cluster))
			_, err = n.Connect(b.ctx, conn)
		}
		if err == nil {
			_, err = token.Call(b.ctx, n.Named(m.Self().ID, "h"), struct{}{})
		}
		if (err == nil) != c.want || !c.want && node.StatsOf(m.loop).Opened != 0 || errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a peer with %s: %v", c.what, err)
		}
	}
}

func TestSilentConnectionsDoNotHoldUpLeave(t *testing.T) {
	b := newBed(t)
	m := b.join(func(c *cluster.Config) { c.TLS = nil })
	var conns []net.Conn
	for range cluster.MaxGreetings + 2 {
		conn := must(net.Dial("tcp", m.Self().Addr))
		defer conn.Close()
		conns = append(conns, conn)
	}
	last := conns[cluster.MaxGreetings-1] // its refusal shows that the others fill the room
	must(last.Write(make([]byte, 4)))
	_, err := last.Read(make([]byte, 1))
	b.is(err, io.EOF)
	b.ok(m.Leave(b.ctx))
}

func TestDiallerVerifies(t *testing.T) {
	b := newBed(t)
	x := b.join()
	y := b.join(func(c *cluster.Config) { c.TLS = must(must(devca.New()).Issue()) })
	_, err := x.NamedOn(y.Self().ID, "h").Resolve(b.ctx)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Fatal(err)
	}
}

func TestSharedServerName(t *testing.T) {
	b := newBed(t)
	shared := func(c *cluster.Config) {
		c.TLS = must(authority.Issue("nodes.test"))
		c.TLS.ServerName = "nodes.test"
	}
	x, y := b.join(shared), b.join(shared)
	b.standby(x)
	b.ask(y.Named("s"))
}

func TestBadConfig(t *testing.T) {
	b := newBed(t)
	l := b.loop()
	type config = cluster.Config
	for want, edit := range map[string]func(*config){
		`Cluster ""`:         func(c *config) { c.Cluster = "" },
		`Cluster "a/b"`:      func(c *config) { c.Cluster = "a/b" },
		"Name has":           func(c *config) { c.Name = strings.Repeat("n", 256) },
		"Endpoints is empty": func(c *config) { c.Endpoints = nil },
		"is not host:port":   func(c *config) { c.Endpoints = []string{endpoints[0] + "," + endpoints[0]} },
		"is http,":           func(c *config) { c.Endpoints, c.EtcdTLS = []string{"http://" + endpoints[0]}, c.TLS },
		"is https,":          func(c *config) { c.Endpoints = []string{"https://" + endpoints[0]} },
		"only one of":        func(c *config) { c.EtcdUser = "u" },
		"whole number":       func(c *config) { c.Lease = 1500 * time.Millisecond },
		"Listen: ":           func(c *config) { c.Listen = "7000" },
		`Advertise "a b"`:    func(c *config) { c.Advertise = "a b" },
		"not other.test":     func(c *config) { c.Advertise = "other.test" },
		"InsecureSkipVerify": func(c *config) { c.TLS.InsecureSkipVerify = true },
		"RootCAs is nil":     func(c *config) { c.TLS.RootCAs = nil },
		"needs Certificates": func(c *config) { c.TLS.Certificates = nil },
		"as a client's":      func(c *config) { c.TLS.ClientCAs = must(must(devca.New()).Issue()).RootCAs },
	} {
		cfg := b.config()
		edit(&cfg)
		if _, err := cluster.Join(b.ctx, l, cfg); !errors.Is(err, xtc.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if n := l.Stats().Procs + b.keys(""); n != 0 {
		t.Fatal(n, "processes or keys are left")
	}
}

func TestJoinSaysWhyEtcdIsAway(t *testing.T) {
	b := newBed(t)
	cfg := b.config()
	ln := must(xtls.Listen(b.ctx, "tcp", "", must(must(devca.New()).Issue())))
	defer ln.Close()
	cfg.Endpoints, cfg.EtcdTLS = []string{ln.Addr().(*net.TCPAddr).String()}, cfg.TLS
	l := b.loop()
	b.eventually("the cause to be named", func() bool { // a handshake may outlast the first wait
		ctx, cancel := context.WithTimeout(b.ctx, 200*time.Millisecond)
		defer cancel()
		_, err := cluster.Join(ctx, l, cfg)
		b.is(err, context.DeadlineExceeded)
		return strings.Contains(err.Error(), "unknown authority")
	})
}
