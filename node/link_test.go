package node_test

import (
	"context"
	"crypto/tls"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xtc"
)

func TestHeartbeatsKeepAnIdleLinkAndFindAFrozenPeer(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var w pair // the patient side must beat at the pace of the other
		w.near, w.far = join(t, siteOn(p.Loop(), node.Config{Timeout: time.Second}), siteOn(lt.New(t), node.Config{Timeout: time.Hour}))
		s := w.start(t, server(hang))
		p.Monitor(s)
		lt.OK(t, p.Sleep(20*time.Second))
		works(t, p, s)

		w.far.conn.sends.shut()
		w.far.conn.recvs.shut()
		start := time.Now()
		f := run.Go(p, s, filled(1<<20))
		for range 3 { // so that the writer is stuck too
			synctest.Wait()
			lt.OK(t, p.SendOwned(s, filled(1<<20)))
		}
		lt.Is(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrNodeDown, xtc.ErrTimeout)
		lt.Is(t, errOf(f.Wait(p)), xtc.ErrNodeDown, xtc.ErrTimeout)
		if d := time.Since(start); d < time.Second || d > 1250*time.Millisecond {
			t.Fatalf("found after %v", d)
		}
		w.far.conn.Close()
		synctest.Wait()
		lt.Equal(t, node.StatsOf(p.Loop()).Broken, 1)
		lt.Equal(t, len(w.near.Links()), 0)
	})
}

func TestCloseDeliversWhatWasAccepted(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		lt.Equal(t, w.near.link.Peer().ID, w.far.ID())
		lt.Equal(t, w.near.Links()[0], w.near.link)
		me := w.real(p.Self())
		w.far.conn.sends.shut()
		for i := range 100 {
			lt.OK(t, me.SendValue(i))
		}
		time.AfterFunc(time.Second, w.far.conn.sends.open)
		lt.OK(t, w.far.Close(p))
		lt.Is(t, me.SendValue(0), xtc.ErrNodeDown, xtc.ErrClosed)
		for i := range 100 {
			lt.Equal(t, lt.Recv[int](t, p), i)
		}
		lt.Is(t, w.near.link.Wait(p), xtc.ErrNodeDown, xtc.ErrClosed)
		lt.Equal(t, node.StatsOf(p.Loop()).Broken, 0)
		_, y := tryJoin(w.near.site, w.far.site)
		lt.Is(t, y.err, xtc.ErrClosed)
	})
}

func TestCloseGivesUpOnAPeerThatDoesNotAnswer(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		for patience, want := range map[time.Duration]error{time.Second: context.DeadlineExceeded, time.Hour: nil} {
			w := newPair(t, p, usual)
			w.far.conn.recvs.shut()
			ctx, cancel := context.WithTimeout(p, patience)
			start := time.Now()
			lt.Is(t, w.near.link.Close(ctx), want)
			cancel()
			lt.Is(t, w.near.link.Wait(p), xtc.ErrClosed)
			lt.Equal(t, time.Since(start), min(patience, 2*time.Second))
			w.far.conn.recvs.open()
		}
	})
}

func TestShutdownTellsEachExitBeforeTheLinkEnds(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		for range 20 {
			p.Monitor(w.start(t, idle))
		}
		synctest.Wait()
		lt.OK(t, w.far.loop.Shutdown(p))
		for range 20 {
			lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrShutdown)
		}
		lt.Is(t, w.near.link.Wait(p), xtc.ErrClosed)
		lt.Is(t, errOf(node.New(w.far.loop, usual)), xtc.ErrClosed)
	})
}

func TestANewConnectionReplacesTheLink(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		s := w.start(t, server(nil))
		p.Monitor(s)
		join(t, w.near.site, w.far.site)
		works(t, p, s) // nothing crosses the new link until the old one's end has been told
		lt.Is(t, must(p.RecvTimeout(0)).Value.(proc.Down).Reason, xtc.ErrNodeDown)
		lt.Equal(t, len(w.near.Links()), 1)
		silent(t, p)
	})
}

func TestAdmitOnEitherSide(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		picky := siteOn(p.Loop(), node.Config{Admit: func(_ context.Context, peer node.Peer, _ node.Conn) error {
			return errors.New("no room for " + peer.Name)
		}})
		other := siteOn(lt.New(t), node.Config{Name: "b"})
		x, y := tryJoin(other, picky)
		lt.Is(t, y.err, node.ErrRefused)
		lt.Is(t, x.err, node.ErrRefused)
		says(t, x.err, "no room for b")
		x, y = tryJoin(picky, other)
		lt.Is(t, x.err, node.ErrRefused)
		says(t, y.link.Wait(p), "no room for b")
		x, _ = tryJoin(other, other)
		says(t, x.err, "both nodes have the ID")
	})
}

// overSockets joins two loops through ln, and returns a server on the far one.
func overSockets(tb testing.TB, p *proc.Proc, ln *xnet.Listener, dial func(addr string) (*xnet.Conn, error), c node.Config) proc.PID {
	defer ln.Close()
	near, far := siteOn(p.Loop(), node.Config{}), siteOn(lt.New(tb), c)
	far.start(tb, proc.Func(func(p *proc.Proc) error {
		c, err := ln.Accept(p)
		if err == nil {
			_, err = far.Accept(p, c)
		}
		return err
	}))
	must(near.Connect(p, must(dial(ln.Addr().String()))))
	return near.sees(far, far.start(tb, server(nil)))
}

func overTCP(tb testing.TB, p *proc.Proc) proc.PID {
	return overSockets(tb, p, must(xnet.Listen(p, "tcp", "127.0.0.1:0")), func(addr string) (*xnet.Conn, error) { return xnet.Dial(p, "tcp", addr) }, usual)
}

func busy(t *testing.T, p *proc.Proc, s proc.PID) {
	ctx, cancel := context.WithTimeout(p, lt.Patience)
	defer cancel()
	n := scaled(10000)
	for range 3 {
		lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
			go func() {
				for i := range n {
					_ = proc.SendWait(q, s, proc.Msg{Buf: filled(i % 600)})
				}
			}()
			for i := range n {
				intact(t, next(t, q).Buf, i%600)
			}
			return q.SendValue(p.Self(), true)
		}))
	}
	intact(t, must(echo.Call(ctx, s, filled(5<<20))), 5<<20)
	for range 3 {
		lt.Recv[bool](t, p)
	}
}

func TestOverTCP(t *testing.T) { lt.Run(t, func(p *proc.Proc) { busy(t, p, overTCP(t, p)) }) }

func TestOverMutualTLS(t *testing.T) {
	ca := testcert.New(t)
	srv, client := ca.Server(), ca.Client()
	srv.ClientAuth, srv.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
	client.Certificates = []tls.Certificate{ca.Issue("near.test")}
	lt.Run(t, func(p *proc.Proc) {
		names := make(chan string, 1)
		busy(t, p, overSockets(t, p, must(xtls.Listen(p, "tcp", "127.0.0.1:0", srv)),
			func(addr string) (*xnet.Conn, error) { return xtls.Dial(p, "tcp", addr, client) },
			node.Config{Admit: func(_ context.Context, _ node.Peer, c node.Conn) error {
				names <- xtls.State(c.(*xnet.Conn)).PeerCertificates[0].DNSNames[0]
				return nil
			}}))
		lt.Equal(t, <-names, "near.test")
	})
}

// grows returns the bytes that each round of f leaves behind.
func grows(rounds int, f func()) int64 {
	settled := func() int64 {
		for range 3 { // a table shrinks in a cleanup, which frees more
			runtime.GC()
			runtime.Gosched()
		}
		return lt.Heap()
	}
	for range rounds / 10 {
		f()
	}
	before := settled()
	for range rounds {
		f()
	}
	return (settled() - before) / int64(rounds)
}

func TestProxiesRoutesAndLinksAreCollected(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, usual)
		kept, serial := w.start(t, server(nil)), uint64(0)
		for name, f := range map[string]func(){
			"unknown nodes": func() {
				serial++
				_ = w.near.Import(node.Ref{Node: node.ID(serial), Serial: 1}).Send(nil)
			},
			"processes": func() {
				s := w.start(t, server(nil))
				p.Monitor(s)
				works(t, p, s)
				s.Stop(nil)
				lt.Recv[proc.Down](t, p)
				_ = p.Sleep(100 * time.Millisecond) // heartbeats sweep the windows
			},
			"links": func() {
				w.near, w.far = join(t, w.near.site, w.far.site)
				works(t, p, kept)
			},
		} {
			if n := grows(600, f); n > 200 { // a proxy alone is three times that
				t.Errorf("%s: %d bytes stay for each", name, n)
			}
		}
	})
}

func BenchmarkCall(b *testing.B) {
	lt.Run(b, func(p *proc.Proc) {
		s, buf := overTCP(b, p), xtc.Alloc(64)
		for b.Loop() {
			buf = must(echo.Call(p, s, buf))
		}
	})
}
