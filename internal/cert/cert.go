// Package cert makes the certificates of an authority that exists only in memory.
package cert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// A Period is the time for which a certificate is valid.
type Period struct{ From, Until time.Time }

// Authority returns a certificate that signs itself, and can sign others.
func Authority(name string, valid Period) (tls.Certificate, error) {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign}
	return sign(template, nil, valid)
}

// Issue returns a certificate that serves both ends of a connection. The hosts are its DNS
// names and IP addresses, and by default those of loopback.
func Issue(authority *tls.Certificate, hosts []string, valid Period) (tls.Certificate, error) {
	if len(hosts) == 0 {
		hosts = []string{"localhost", "127.0.0.1", "::1"}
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
	return sign(template, authority, valid)
}

// sign completes template for a new key. With no issuer, that key signs it.
func sign(template *x509.Certificate, issuer *tls.Certificate, valid Period) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter, template.BasicConstraintsValid = valid.From, valid.Until, true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// A File is the name and the contents of a PEM file.
type File struct {
	Name string
	Data []byte
}

// Files returns ca.pem, cert.pem and key.pem, in that order, for c and its authority.
func Files(authority, c *tls.Certificate) ([3]File, error) {
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	file := func(name, kind string, der []byte) File {
		return File{name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})}
	}
	return [3]File{
		file("ca.pem", "CERTIFICATE", authority.Certificate[0]),
		file("cert.pem", "CERTIFICATE", c.Certificate[0]),
		file("key.pem", "PRIVATE KEY", key),
	}, err
}
