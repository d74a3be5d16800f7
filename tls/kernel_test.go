package xtls

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/goxtc/goxtc/internal/ktls"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
)

func TestKernelResumption(t *testing.T) {
	ca := testcert.New(t)
	variants := map[string]func(client, server *tls.Config){
		"plain": func(_, _ *tls.Config) {},
		"mutual": func(client, server *tls.Config) {
			client.Certificates = []tls.Certificate{ca.Issue("worker")}
			server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, ca.Pool()
		},
		"chosen config": func(_, server *tls.Config) {
			server.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return ca.Server(), nil }
		},
		"own large tickets": func(_, server *tls.Config) {
			keys := new(tls.Config)
			server.UnwrapSession = keys.DecryptTicket
			server.WrapSession = func(cs tls.ConnectionState, s *tls.SessionState) ([]byte, error) {
				s.Extra = [][]byte{noise(20_000)}
				return keys.EncryptTicket(cs, s)
			}
		},
	}
	for name, change := range variants {
		for _, version := range []uint16{tls.VersionTLS13, tls.VersionTLS12} {
			t.Run(name+"/"+tls.VersionName(version), func(t *testing.T) {
				bothRoles(t, func(t *testing.T, r role) {
					client, server := ca.Client(), ca.Server()
					client.MaxVersion, client.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
					change(client, server)
					for i := range 3 {
						l := r.link(t, client, server, WithKernel())
						l.talk(t)
						looptest.Equal(t, State(l.Conn).DidResume, i > 0)
					}
				})
			})
		}
	}
}

func TestKernelSecrets(t *testing.T) {
	ca := testcert.New(t)
	bothRoles(t, func(t *testing.T, r role) {
		var clientLog, serverLog bytes.Buffer
		client, server := ca.Client(), ca.Server()
		client.KeyLogWriter, server.KeyLogWriter = &clientLog, &serverLog
		l := r.link(t, client, server, WithKernel())
		looptest.Equal(t, strings.Count(clientLog.String(), "_SECRET"), 4)
		looptest.Equal(t, clientLog.String(), serverLog.String())
		looptest.Equal(t, client.KeyLogWriter == &clientLog && server.KeyLogWriter == &serverLog, true)

		c := l.NetConn().(*conn)
		looptest.Equal(t, c.wire.recorder, nil)
		if k := c.kernel; k != nil {
			ok(t, l.Close())
			says(t, k.send.Update(), "no traffic secret")
			says(t, k.recv.Update(), "no traffic secret")
		}
	})
}

func TestKeyLogIsCleared(t *testing.T) {
	recorder, line := new(recorder), []byte("CLIENT_TRAFFIC_SECRET_0 00 0102\n")
	_, err := keyLog{recorder: recorder}.Write(line)
	ok(t, err)
	secret := recorder.client
	looptest.Equal(t, string(secret), "\x01\x02")
	recorder.clear()
	looptest.Equal(t, strings.Trim(string(secret)+string(line), "\x00"), "")
}

func TestKernelDeclines(t *testing.T) {
	ca := testcert.New(t)
	for reason, change := range map[string]func(*tls.Config, *net.Conn){
		"not an AEAD suite": func(cfg *tls.Config, _ *net.Conn) {
			cfg.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}
		},
		"renegotiation":    func(cfg *tls.Config, _ *net.Conn) { cfg.Renegotiation = tls.RenegotiateOnceAsClient },
		"not a TCP socket": func(_ *tls.Config, c *net.Conn) { *c = &spy{Conn: *c} },
	} {
		t.Run(reason, func(t *testing.T) {
			ln := listen(t, ca.Server())
			cfg, nc := ca.Client(), dialPlain(t, ln.Addr())
			cfg.MaxVersion = tls.VersionTLS12
			control, s := connect(t, t.Context(), ln, cfg, WithKernel())
			defer control.Close()
			defer s.Close()
			change(cfg, &nc)
			c, err := Client(t.Context(), nc, cfg, WithKernel())
			ok(t, err)
			defer c.Close()
			s, err = ln.Accept(t.Context())
			ok(t, err)
			defer s.Close()
			pass(t, c, s, noise(100))
			pass(t, s, c, noise(100))
			is(t, Kernel(c).Send, errors.ErrUnsupported)
			if checkKernel(t, control) {
				says(t, Kernel(c).Recv, reason)
			}
		})
	}
}

// A script stands in for a kernel that can change keys, and for a peer that sends
// what no library would. Each record is its type and then its content.
type script struct {
	records []string
	log     []string
}

func (s *script) SetSend(*ktls.Keys) error {
	s.log = append(s.log, "send key")
	return nil
}

func (s *script) SetRecv(*ktls.Keys) error { s.log = append(s.log, "receive key"); return nil }
func (s *script) AwaitRoom() error         { return nil }

func (s *script) Send(kind byte, payload []byte) error {
	s.log = append(s.log, string(append([]byte{kind}, payload...)))
	return nil
}

func (s *script) Recv(p []byte) (byte, int, error) {
	if len(s.records) == 0 || s.records[0] == "" {
		return 0, 0, io.EOF
	}
	r := s.records[0]
	n := copy(p, r[1:])
	if s.records[0] = r[:1] + r[1+n:]; 1+n == len(r) {
		s.records = s.records[1:]
	}
	return r[0], n, nil
}

func scripted(records string) (*kernel, *script) {
	s := &script{records: strings.Split(records, "|")}
	nc, _ := net.Pipe()
	nc.Close()
	k := &kernel{c: &conn{Conn: nc, client: true}, sock: s, tls13: true}
	k.send, _ = ktls.New13(tls.TLS_AES_128_GCM_SHA256, noise(32))
	k.recv, _ = ktls.New13(tls.TLS_AES_128_GCM_SHA256, noise(32))
	k.c.kernel = k
	return k, s
}

const bye, update = "|\x15\x01\x00", "\x16\x18\x00\x00\x01"

var scripts = []struct{ records, data, err, log string }{
	{"\x17a|" + update + "\x00|\x17b" + bye, "ab", "", "receive key"},
	{update + "\x01|" + update + "\x01" + bye, "", "", "receive key|receive key|" + update + "\x00|send key"},
	{"\x16\x04\x00|\x16\x00\x01x\x04\x00\x00\x00|\x15\x01\x5a|\x17a" + bye, "a", "", ""},
	{"\x17a", "a", "without close_notify", ""},
	{"\x15\x02\x28", "", "remote error: tls: handshake failure", ""},
	{update + "\x02", "", "error decoding", "\x15\x02\x32"},
	{update + "\x00\x04", "", "unexpected message", "\x15\x02\x0a"},
	{"\x16\x04\x00|\x17a", "", "unexpected message", "\x15\x02\x0a"},
	{"\x16\x04\xff\xff\xff", "", "unexpected message", "\x15\x02\x0a"},
	{"\x14\x01", "", "unexpected message", "\x15\x02\x0a"},
	{strings.Repeat("\x16\x04\x00\x00\x00|\x17|", maxIdle), "", "unexpected message", "\x15\x02\x0a"},
}

func TestControlRecords(t *testing.T) {
	for _, c := range scripts {
		k, s := scripted(c.records)
		data, err := io.ReadAll(k.c)
		looptest.Equal(t, string(data), c.data)
		if c.err == "" {
			ok(t, err)
			ok(t, k.beforeWrite())
		} else {
			says(t, err, c.err)
		}
		looptest.Equal(t, strings.Join(s.log, "|"), c.log)
	}
}

// A refusal is a kernel that finds the next record damaged.
type refusal struct {
	socket
	errno syscall.Errno
}

func (r refusal) Recv([]byte) (byte, int, error) { return 0, 0, r.errno }

func TestDamagedRecordsAreAnsweredAsByCryptoTLS(t *testing.T) {
	for errno, alert := range map[syscall.Errno]tls.AlertError{syscall.EBADMSG: 20, syscall.EMSGSIZE: 22, syscall.EINVAL: 70} {
		k, s := scripted("")
		k.sock = refusal{s, errno}
		_, err := k.read(make([]byte, 1))
		is(t, err, alert)
		looptest.Equal(t, strings.Join(s.log, "|"), string([]byte{ktls.Alert, fatal, byte(alert)}))
	}
}

// FuzzControlRecords checks that a reader sees nothing but data, however little it asks for.
func FuzzControlRecords(f *testing.F) {
	for _, c := range scripts {
		f.Add(c.records, byte(0))
	}
	f.Fuzz(func(t *testing.T, records string, size byte) {
		k, s := scripted(records)
		var sent, got []byte
		for _, r := range s.records {
			if data, found := strings.CutPrefix(r, "\x17"); found {
				sent = append(sent, data...)
			}
		}
		for p := make([]byte, 1+int(size)); ; {
			n, err := k.read(p)
			if got = append(got, p[:n]...); err != nil {
				break
			}
		}
		if !bytes.HasPrefix(sent, got) {
			t.Fatalf("read %q of %q", got, sent)
		}
	})
}

// FuzzRecords checks that following a stream does not depend on how it is split.
func FuzzRecords(f *testing.F) {
	f.Add([]byte("\x16\x03\x01\x00\x02\x01\x00\x16\x03\x01\x00\x03\x00\x01x\x17\x03\x03\x00\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var whole, split records
		whole.add(stream)
		for rest := stream; len(rest) > 0; {
			n := min(len(rest), split.wanted())
			split.add(rest[:n])
			rest = rest[n:]
		}
		if whole.count != split.count || !bytes.Equal(whole.hello, split.hello) || !bytes.HasSuffix(stream, split.last) {
			t.Fatalf("%+v and %+v", whole, split)
		}
		if !bytes.Contains(stream, helloTicket(stream)) || !bytes.Contains(stream, helloRandom(stream)) {
			t.Fatal("a field is not from the hello")
		}
	})
}
