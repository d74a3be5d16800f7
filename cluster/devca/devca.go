// Package devca is a certificate authority for development and tests. Its key exists only
// in memory, so it can issue nothing once the program that made it has exited.
package devca

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/cert"
	"github.com/goxtc/goxtc/internal/errs"
)

// A CA issues certificates that last a year. Any goroutine may use it.
type CA struct{ root tls.Certificate }

// New returns an authority with a fresh key.
func New() (*CA, error) {
	root, err := cert.Authority("goxtc development CA", aYear())
	if err != nil {
		return nil, fmt.Errorf("devca: %w", err)
	}
	return &CA{root}, nil
}

// aYear begins an hour ago, for a peer whose clock is behind.
func aYear() cert.Period {
	now := time.Now()
	return cert.Period{From: now.Add(-time.Hour), Until: now.Add(365 * 24 * time.Hour)}
}

// Issue returns settings for one node: they trust ca alone, and have a new certificate
// that serves both ends of a connection. The hosts are its DNS names and IP addresses,
// and by default those of loopback.
func (ca *CA) Issue(hosts ...string) (*tls.Config, error) {
	if slices.Contains(hosts, "") {
		return nil, errs.Invalidf("devca: an empty host")
	}
	leaf, err := cert.Issue(&ca.root, hosts, aYear())
	if err != nil {
		return nil, fmt.Errorf("devca: %w", err)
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
	files, err := cert.Files(&ca.root, &c.Certificates[0])
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("devca: %w", err)
	}
	for i, f := range files {
		if err := create(filepath.Join(dir, f.Name), f.Data); err != nil {
			for _, made := range files[:i] { // they would not match the rest
				_ = os.Remove(filepath.Join(dir, made.Name))
			}
			return fmt.Errorf("devca: %w", err)
		}
	}
	return nil
}

func create(path string, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
