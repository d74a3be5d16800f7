// Package testcert makes certificates for tests and benchmarks.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
)

// A CA is a certificate authority that nothing else trusts.
type CA struct {
	tb   testing.TB
	root tls.Certificate
}

// New returns a new authority. Only Files uses tb, which may otherwise be nil.
func New(tb testing.TB) *CA {
	ca := &CA{tb: tb}
	ca.root = ca.sign(2100, &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority " + rand.Text()},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	return ca
}

// Issue returns a certificate for a server or client with these host names and
// IP addresses, or by default those of loopback. It is valid on the real clock
// and on that of a synctest bubble.
func (ca *CA) Issue(names ...string) tls.Certificate { return ca.sign(2100, leaf(names)) }

// Expired is Issue for a certificate that ran out long ago.
func (ca *CA) Expired(names ...string) tls.Certificate { return ca.sign(1995, leaf(names)) }

// Pool returns a pool that holds only ca.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.root.Leaf)
	return pool
}

// Server returns the configuration of a server on loopback.
func (ca *CA) Server() *tls.Config { return &tls.Config{Certificates: []tls.Certificate{ca.Issue()}} }

// Client returns the configuration of a client of that server.
func (ca *CA) Client() *tls.Config { return &tls.Config{RootCAs: ca.Pool(), ServerName: "localhost"} }

// Files writes ca's certificate, cert and cert's key as PEM, and returns the paths.
func (ca *CA) Files(cert tls.Certificate) (caFile, certFile, keyFile string) {
	dir := testenv.TempDir(ca.tb)
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			ca.tb.Fatal(err)
		}
		return path
	}
	return write("ca.pem", "CERTIFICATE", ca.root.Certificate[0]),
		write("cert.pem", "CERTIFICATE", cert.Certificate[0]),
		write("key.pem", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(cert.PrivateKey)))
}

func leaf(names []string) *x509.Certificate {
	if len(names) == 0 {
		names = []string{"localhost", "127.0.0.1", "::1"}
	}
	c := &x509.Certificate{
		Subject:     pkix.Name{CommonName: names[0]},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			c.IPAddresses = append(c.IPAddresses, ip)
		} else {
			c.DNSNames = append(c.DNSNames, name)
		}
	}
	return c
}

// sign makes c valid until a year. The first certificate signs itself.
func (ca *CA) sign(year int, c *x509.Certificate) tls.Certificate {
	c.NotBefore = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	c.NotAfter = time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	signer := ca.root
	if signer.Leaf == nil {
		signer = tls.Certificate{Leaf: c, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, c, signer.Leaf, key.Public(), signer.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
