// Package devca is a certificate authority for development and tests. Its key exists only
// in memory, so it can issue nothing once the program that made it has exited.
package devca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

const validity = 365 * 24 * time.Hour

// A CA issues certificates that last a year. Any goroutine may use it.
type CA struct{ root tls.Certificate }

// New returns an authority with a fresh key.
func New() (*CA, error) {
	root, err := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "goxtc development CA"},
		IsCA:    true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil)
	if err != nil {
		return nil, err
	}
	return &CA{root}, nil
}

// Issue returns settings for one node: they trust ca alone, and have a new certificate
// that serves both ends of a connection. The hosts are its DNS names and IP addresses,
// and by default those of loopback.
func (ca *CA) Issue(hosts ...string) (*tls.Config, error) {
	if len(hosts) == 0 {
		hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	if slices.Contains(hosts, "") {
		return nil, fmt.Errorf("%w: devca: an empty host", xtc.ErrInvalid)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: hosts[0]}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	leaf, err := sign(template, &ca.root)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.root.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{leaf}}, nil
}

// WriteFiles is Issue for another program. It writes ca.pem, cert.pem and key.pem into dir,
// which it makes if need be. It replaces no file, and only their owner can read them.
func (ca *CA) WriteFiles(dir string, hosts ...string) error {
	c, err := ca.Issue(hosts...)
	if err != nil {
		return err
	}
	key, err := x509.MarshalPKCS8PrivateKey(c.Certificates[0].PrivateKey)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	var made []string
	write := func(name, kind string, der []byte) {
		if path := filepath.Join(dir, name); err == nil {
			if err = create(path, &pem.Block{Type: kind, Bytes: der}); err == nil {
				made = append(made, path)
			}
		}
	}
	write("ca.pem", "CERTIFICATE", ca.root.Leaf.Raw)
	write("cert.pem", "CERTIFICATE", c.Certificates[0].Leaf.Raw)
	write("key.pem", "PRIVATE KEY", key)
	if err != nil {
		for _, path := range made { // they would not match the rest
			_ = os.Remove(path)
		}
		return fmt.Errorf("devca: %w", err)
	}
	return nil
}

func create(path string, block *pem.Block) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := pem.Encode(f, block); err != nil {
		return err
	}
	return f.Close()
}

// sign completes template for a new key. With no issuer, that key signs it.
func sign(template *x509.Certificate, issuer *tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("devca: %w", err)
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	now := time.Now()
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = now.Add(-time.Hour), now.Add(validity), true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, &key.PublicKey, issuer.PrivateKey)
	var leaf *x509.Certificate
	if err == nil {
		leaf, err = x509.ParseCertificate(der)
	}
	if err != nil {
		return tls.Certificate{}, fmt.Errorf("devca: %w", err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, nil
}
