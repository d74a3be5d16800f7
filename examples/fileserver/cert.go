package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
)

func loadCert(certFile, keyFile string) (tls.Certificate, error) {
	certPEM, certErr := readPEM(certFile)
	keyPEM, keyErr := readPEM(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return cert, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	return cert, nil
}

// readPEM allows for what editors and pasting do to a file, which would otherwise
// make a certificate of the chain vanish in silence.
func readPEM(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, fmt.Errorf("%s is UTF-16 or binary; save it as PEM in UTF-8", name)
	}
	var clean []byte
	data = bytes.ReplaceAll(data, []byte("\ufeff"), nil)
	data = bytes.ReplaceAll(data, []byte("-----BEGIN "), []byte("\n-----BEGIN ")) // after a file with no last newline
	for line := range bytes.FieldsFuncSeq(data, func(r rune) bool { return r == '\r' || r == '\n' }) {
		clean = append(append(clean, bytes.TrimSpace(line)...), '\n')
	}
	blocks := 0
	for block, rest := pem.Decode(clean); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
			return nil, fmt.Errorf("the key in %s is encrypted; openssl pkey can decrypt it", name)
		case strings.HasSuffix(block.Type, "CERTIFICATE") && block.Type != "CERTIFICATE":
			return nil, fmt.Errorf("%s has a %s block; convert it to a CERTIFICATE", name, block.Type)
		case block.Type == "CERTIFICATE":
			if _, err := x509.ParseCertificate(block.Bytes); err != nil {
				return nil, fmt.Errorf("%s: PEM block %d is damaged: %w", name, blocks, err)
			}
		}
	}
	if marked := max(bytes.Count(clean, []byte("--BEGIN")), bytes.Count(clean, []byte("--END"))); blocks != marked {
		return nil, fmt.Errorf("%s: %d of its %d PEM blocks are damaged", name, marked-blocks, marked)
	}
	end := bytes.TrimSpace(clean)
	const begin = "-----BEGIN"
	if last := string(end[bytes.LastIndexByte(end, '\n')+1:]); last != "" && strings.HasPrefix(begin, last) {
		return nil, fmt.Errorf("%s is damaged: it ends in the first line of a PEM block", name)
	}
	return clean, nil
}

// selfSign makes a certificate for loopback, and writes its public part to a file.
func selfSign() (cert tls.Certificate, file string, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return cert, "", err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "fileserver"},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(0, 1, 0),
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return cert, "", err
	}
	f, err := os.CreateTemp("", "fileserver-*.pem")
	if err != nil {
		return cert, "", err
	}
	err = errors.Join(pem.Encode(f, &pem.Block{Type: "CERTIFICATE", Bytes: der}), f.Close())
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, f.Name(), err
}
