package xtls

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
)

// An openssl is s_client or s_server, which pass lines between the connection and
// their standard streams, and take a few letters as commands.
type openssl struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Scanner
}

// await returns the rest of the next line of output that has text in it.
func (o openssl) await(text string) string {
	o.t.Helper()
	var skipped []string
	for o.out.Scan() {
		if _, rest, found := strings.Cut(o.out.Text(), text); found {
			return rest
		}
		skipped = append(skipped, o.out.Text())
	}
	o.t.Fatalf("openssl never printed %q:\n%s", text, strings.Join(skipped, "\n"))
	return ""
}

func (o openssl) say(line string) {
	_, err := io.WriteString(o.in, line+"\n")
	ok(o.t, err)
}

func (o openssl) talk(c *xnet.Conn) {
	o.t.Helper()
	_, err := c.SendFile(o.t.Context(), tempFile(o.t, []byte("from a file\n")), 0, 12)
	ok(o.t, err)
	o.await("from a file")
	o.say("from openssl")
	expect(o.t, c, []byte("from openssl\n"))
}

// withOpenSSL connects to openssl, and each end verifies the other.
func withOpenSSL(t *testing.T, r role, opts []Option, args ...string) (*xnet.Conn, openssl) {
	ctx, cancel := context.WithTimeout(t.Context(), looptest.Patience)
	t.Cleanup(cancel)
	ca := testcert.New(t)
	caFile, cert, key := ca.Files(ca.Issue())
	cfg := ca.Server()
	cfg.RootCAs, cfg.ClientCAs, cfg.ClientAuth = ca.Pool(), ca.Pool(), tls.RequireAndVerifyClientCert
	cfg.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	var ln *xnet.Listener
	command := []string{"s_server", "-accept", "127.0.0.1:0", "-naccept", "1", "-Verify", "1", "-no_dhe"}
	if !r.client {
		ln = listen(t, cfg, opts...)
		command = []string{"s_client", "-connect", ln.Addr().String()}
	}
	command = append(command, "-CAfile", caFile, "-cert", cert, "-key", key, "-verify_return_error", "-state", "-msg")
	cmd := exec.CommandContext(ctx, testenv.Need(t, "openssl"), append(command, args...)...)
	in, err := cmd.StdinPipe()
	ok(t, err)
	out, err := cmd.StdoutPipe()
	ok(t, err)
	cmd.Stderr = cmd.Stdout
	ok(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of ctx has killed it
	o := openssl{t, in, bufio.NewScanner(out)}

	var c *xnet.Conn
	if r.client {
		c, err = Dial(ctx, "tcp", o.await("ACCEPT "), cfg, opts...)
	} else {
		c, err = ln.Accept(ctx)
	}
	ok(t, err)
	t.Cleanup(func() { c.Close() })
	if len(opts) > 0 {
		checkKernel(t, c)
	}
	return c, o
}

func TestOpenSSL(t *testing.T)       { testOpenSSL(t) }
func TestKernelOpenSSL(t *testing.T) { testOpenSSL(t, WithKernel()) }

func testOpenSSL(t *testing.T, opts ...Option) {
	for suite, name := range map[uint16]string{
		tls.TLS_AES_128_GCM_SHA256:                        "",
		tls.TLS_AES_256_GCM_SHA384:                        "",
		tls.TLS_CHACHA20_POLY1305_SHA256:                  "",
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256:       "ECDHE-ECDSA-AES128-GCM-SHA256",
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384:       "ECDHE-ECDSA-AES256-GCM-SHA384",
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-ECDSA-CHACHA20-POLY1305",
	} {
		args := []string{"-tls1_2", "-cipher", name}
		if name == "" {
			args = []string{"-tls1_3", "-ciphersuites", tls.CipherSuiteName(suite)}
		}
		t.Run(tls.CipherSuiteName(suite), func(t *testing.T) {
			bothRoles(t, func(t *testing.T, r role) {
				c, o := withOpenSSL(t, r, opts, args...)
				looptest.Equal(t, State(c).CipherSuite, suite)
				o.talk(c)
				ok(t, c.Close())
				o.await("alert read:warning:close notify")
			})
		})
	}
}

func TestKernelKeyUpdate(t *testing.T) {
	bothRoles(t, func(t *testing.T, r role) {
		c, o := withOpenSSL(t, r, []Option{WithKernel()}, "-tls1_3")
		o.talk(c)
		o.say("K") // update, and ask us to
		o.await("KeyUpdate")
		o.say("x")
		got := make([]byte, 2)
		n, err := io.ReadFull(c, got)
		if errors.Is(err, ErrKeyUpdate) && Kernel(c).Recv == nil {
			t.Log(err)
			looptest.Equal(t, n, 0)
			is(t, err, errors.ErrUnsupported)
			is(t, c.SendFrame(t.Context(), nil), ErrKeyUpdate)
			o.await("alert read:fatal:internal error")
			return
		}
		ok(t, err)
		looptest.Equal(t, string(got), "x\n")
		o.talk(c)
	})
}
