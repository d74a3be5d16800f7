// Package testcert makes certificates for tests and benchmarks.
package testcert

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/cert"
	"github.com/goxtc/goxtc/internal/testenv"
)

// A CA is a certificate authority that nothing else trusts.
type CA struct {
	tb   testing.TB
	root tls.Certificate
}

// New returns a new authority. Only Files uses tb, which may otherwise be nil.
func New(tb testing.TB) *CA {
	return &CA{tb, must(cert.Authority("test authority "+rand.Text(), until(2100)))}
}

// Issue returns a certificate for a server or client with these host names and
// IP addresses, or by default those of loopback. It is valid on the real clock
// and on that of a synctest bubble.
func (ca *CA) Issue(names ...string) tls.Certificate {
	return must(cert.Issue(&ca.root, names, until(2100)))
}

// Expired is Issue for a certificate that ran out long ago.
func (ca *CA) Expired(names ...string) tls.Certificate {
	return must(cert.Issue(&ca.root, names, until(1995)))
}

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

// Files writes ca's certificate, c and c's key as PEM, and returns the paths.
func (ca *CA) Files(c tls.Certificate) (caFile, certFile, keyFile string) {
	dir := testenv.TempDir(ca.tb)
	var paths [3]string
	for i, f := range must(cert.Files(&ca.root, &c)) {
		paths[i] = filepath.Join(dir, f.Name)
		if err := os.WriteFile(paths[i], f.Data, 0o600); err != nil {
			ca.tb.Fatal(err)
		}
	}
	return paths[0], paths[1], paths[2]
}

func until(year int) cert.Period {
	return cert.Period{From: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC), Until: time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
