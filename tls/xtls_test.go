package xtls

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func rejections() (<-chan error, Option) {
	errs := make(chan error, 16)
	return errs, WithRejected(func(_ net.Addr, err error) { errs <- err })
}

func connect(t *testing.T, ctx context.Context, ln *xnet.Listener, cfg *tls.Config, opts ...Option) (client, server *xnet.Conn) {
	t.Helper()
	client, err := Dial(ctx, "tcp", ln.Addr().String(), cfg, opts...)
	ok(t, err)
	server, err = ln.Accept(ctx)
	ok(t, err)
	return client, server
}

func TestMutualALPNAndSNI(t *testing.T) {
	ca := testcert.New(t)
	ln := listen(t, &tls.Config{
		Certificates: []tls.Certificate{ca.Issue("a.example"), ca.Issue("b.example")},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: ca.Pool(), NextProtos: []string{"two"},
	}, WithConnOptions(xnet.WithMaxFrame(3)))
	c, s := connect(t, t.Context(), ln, &tls.Config{
		RootCAs: ca.Pool(), ServerName: "b.example", NextProtos: []string{"one", "two"},
		Certificates: []tls.Certificate{ca.Issue("worker")},
	})
	defer c.Close()
	defer s.Close()
	looptest.Equal(t, State(c).NegotiatedProtocol, "two")
	looptest.Equal(t, State(s).ServerName, "b.example")
	looptest.Equal(t, State(s).PeerCertificates[0].Subject.CommonName, "worker")
	is(t, s.SendFrame(t.Context(), noise(4)), xtc.ErrTooLarge)
	says(t, Kernel(c).Send, "not asked for")
}

func TestRefusals(t *testing.T)       { testRefusals(t) }
func TestKernelRefusals(t *testing.T) { testRefusals(t, WithKernel()) }

// openFiles counts this program's descriptors, or returns 0 on Windows.
func openFiles() int {
	if runtime.GOOS == "windows" { // Wine would show its own
		return 0
	}
	entries, _ := os.ReadDir("/dev/fd")
	return len(entries)
}

func testRefusals(t *testing.T, opts ...Option) {
	ca := testcert.New(t)
	sockets(t)                                       // the poller's descriptors stay
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would hide a leak
	before := openFiles()
	for name, c := range map[string]struct {
		cert   tls.Certificate
		client *tls.Config
		want   any
	}{
		"wrong name": {ca.Issue("other.example"), &tls.Config{RootCAs: ca.Pool()}, new(x509.HostnameError)},
		"expired":    {ca.Expired(), ca.Client(), new(x509.CertificateInvalidError)},
		"unknown":    {testcert.New(t).Issue(), ca.Client(), new(x509.UnknownAuthorityError)},
		"by default": {ca.Issue(), nil, new(*tls.CertificateVerificationError)},
	} {
		t.Run(name, func(t *testing.T) {
			errs, report := rejections()
			ln := listen(t, &tls.Config{Certificates: []tls.Certificate{c.cert}}, append(opts, report)...)
			if _, err := Dial(t.Context(), "tcp", ln.Addr().String(), c.client, opts...); !errors.As(err, c.want) {
				t.Fatalf("got %v, want %T", err, c.want)
			}
			says(t, <-errs, "handshake with 127.0.0.1:")
		})
	}
	t.Run("plain text and no certificate", func(t *testing.T) {
		errs, report := rejections()
		cfg := ca.Server()
		cfg.ClientAuth = tls.RequireAnyClientCert
		ln := listen(t, cfg, append(opts, report)...)
		plain := dialPlain(t, ln.Addr())
		fmt.Fprint(plain, "GET / HTTP/1.0\r\n\r\n")
		says(t, <-errs, "does not look like a TLS handshake")

		// In TLS 1.3 a client hears of its refusal only after its own handshake.
		c, err := Dial(t.Context(), "tcp", ln.Addr().String(), ca.Client(), opts...)
		ok(t, err)
		defer c.Close()
		says(t, <-errs, "didn't provide a certificate")
		says(t, readErr(c), "certificate required")
	})
	if after := openFiles(); after > before {
		t.Errorf("%d descriptors, up from %d", after, before)
	}
}

func TestInvalidArguments(t *testing.T) {
	cfg := testcert.New(t).Server()
	for _, opt := range []Option{WithHandshakeTimeout(0), WithMaxHandshakes(0), WithConnOptions(xnet.WithMaxFrame(0))} {
		_, err := Listen(t.Context(), "tcp", "", cfg, opt)
		is(t, err, xtc.ErrInvalid)
		_, err = Dial(t.Context(), "tcp", "", cfg, opt)
		is(t, err, xtc.ErrInvalid)
	}
	_, err := Listen(t.Context(), "tcp", "", nil)
	is(t, err, xtc.ErrInvalid)
	a, b := net.Pipe()
	_, err = Server(t.Context(), a, new(tls.Config))
	is(t, err, xtc.ErrInvalid)
	looptest.Equal(t, readErr(b), io.EOF)
	looptest.Equal(t, State(xnet.Wrap(b)).HandshakeComplete, false)
	is(t, Kernel(xnet.Wrap(b)).Recv, errors.ErrUnsupported)
}

func TestHandshakeEnds(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		shake := func(ctx context.Context) error {
			a, _ := net.Pipe()
			_, err := Client(ctx, a, &tls.Config{ServerName: "localhost"})
			is(t, readErr(a), io.ErrClosedPipe)
			return err
		}
		start := time.Now()
		is(t, shake(p), xtc.ErrTimeout)
		looptest.Equal(t, time.Since(start), 10*time.Second)
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		is(t, shake(ctx), context.DeadlineExceeded)
	})
}

// The simulated network makes the times exact.
func TestSilentClients(t *testing.T) {
	ca := testcert.New(t)
	sim.Test(t, func(p *proc.Proc) error {
		errs, report := rejections()
		ln, err := Listen(p, "tcp", "", ca.Server(), WithMaxHandshakes(3), report)
		ok(t, err)
		silent := func() *xnet.Conn {
			c, err := xnet.Dial(p, "tcp", ln.Addr().String())
			ok(t, err)
			p.AtExit(func(error) { c.Close() })
			return c
		}
		servedAfter := func(want time.Duration) {
			start := time.Now()
			c, s := connect(t, p, ln, ca.Client())
			looptest.Equal(t, time.Since(start), want)
			c.Close()
			s.Close()
		}
		oldest := silent()
		silent()
		servedAfter(0)
		silent()
		servedAfter(time.Second)
		looptest.Equal(t, readErr(oldest), io.EOF)
		ok(t, p.Sleep(10*time.Second))
		is(t, <-errs, xtc.ErrLimit)
		is(t, <-errs, xtc.ErrTimeout)
		is(t, <-errs, xtc.ErrTimeout)

		shaking := silent()
		unaccepted, err := Dial(p, "tcp", ln.Addr().String(), ca.Client())
		ok(t, err)
		defer unaccepted.Close()
		ok(t, p.Sleep(time.Millisecond))
		ok(t, ln.Close())
		looptest.Equal(t, readErr(shaking), io.EOF)
		is(t, readErr(unaccepted), io.ErrUnexpectedEOF)
		_, err = ln.Accept(p)
		is(t, err, xtc.ErrClosed)
		looptest.Equal(t, len(errs), 0)
		return nil
	}, sim.WithSeeds(5), sim.WithLeakCheck())
}

func echo(c *xnet.Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		_, err := c.Pump(p.Self(), 4)
		return proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if _, closed := m.Value.(xnet.Closed); closed {
				return proc.ErrDone
			}
			return c.SendFrameOwned(p, m.Buf)
		}), err
	})
}

// echoes has an xnet.Server echo some frames, and returns when each came back.
func echoes(t *testing.T, p *proc.Proc, ca *testcert.CA, opts ...Option) (times string) {
	ln, err := Listen(p, "tcp", "", ca.Server(), opts...)
	ok(t, err)
	defer ln.Close()
	server := looptest.Start(t, p, xnet.Server{Listener: ln, Conn: echo})
	c, err := Dial(p, "tcp", ln.Addr().String(), ca.Client(), opts...)
	ok(t, err)
	defer c.Close()
	if len(opts) > 0 {
		checkKernel(t, c)
	}
	for _, n := range []int{0, 5, 70_000} {
		ok(t, c.SendFrame(p, noise(n)))
		b, err := c.RecvFrame(p)
		ok(t, err)
		looptest.Equal(t, string(b.Bytes()) == string(noise(n)), true)
		b.Release()
		times += time.Now().Format(time.StampNano)
	}
	server.Stop(nil)
	ok(t, server.Wait(p))
	looptest.Equal(t, readErr(c), io.EOF)
	return times
}

func TestServer(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) { echoes(t, p, testcert.New(t)) })
}

func TestKernelServer(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) { echoes(t, p, testcert.New(t), WithKernel()) })
}

func TestSimulationRepeats(t *testing.T) {
	run := func(seed uint64) (times string) {
		cryptotest.SetGlobalRandom(t, 1) // signatures vary in length
		sim.Test(t, func(p *proc.Proc) error {
			times = echoes(t, p, testcert.New(t))
			return nil
		}, sim.WithSeed(seed), sim.WithLeakCheck(), sim.WithNetLatency(time.Millisecond), sim.WithNetShortIO(0.2))
		return times
	}
	for seed := range uint64(10) {
		looptest.Equal(t, run(seed), run(seed))
	}
}
