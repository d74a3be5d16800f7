package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
)

// mutual returns a copy of c under which each end verifies the other.
func mutual(c *tls.Config) (*tls.Config, error) {
	switch {
	case c.InsecureSkipVerify:
		return nil, invalid("TLS.InsecureSkipVerify is set")
	case c.RootCAs == nil:
		return nil, invalid("TLS.RootCAs is nil, which would trust every public authority")
	case len(c.Certificates) == 0 && (c.GetCertificate == nil || c.GetClientCertificate == nil):
		return nil, invalid("TLS needs Certificates, or both GetCertificate and GetClientCertificate")
	}
	c = c.Clone()
	c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, cmp.Or(c.ClientCAs, c.RootCAs)
	c.MinVersion = max(c.MinVersion, tls.VersionTLS13)
	return c, nil
}

// checkOwnCertificate finds at the start what would otherwise fail every link.
func checkOwnCertificate(c *tls.Config, host string) error {
	if len(c.Certificates) != 1 || c.GetCertificate != nil || c.GetClientCertificate != nil {
		return nil // which one is used shows only in a handshake
	}
	var leaf *x509.Certificate
	chain := x509.NewCertPool()
	for _, der := range c.Certificates[0].Certificate {
		cert, err := x509.ParseCertificate(der)
		if err != nil {
			return invalid("TLS.Certificates: %v", err)
		}
		leaf = cmp.Or(leaf, cert)
		chain.AddCert(cert)
	}
	if leaf == nil {
		return invalid("TLS.Certificates[0] is empty")
	}
	opts := x509.VerifyOptions{DNSName: cmp.Or(c.ServerName, host), Roots: c.RootCAs, Intermediates: chain}
	if c.Time != nil {
		opts.CurrentTime = c.Time()
	}
	if _, err := leaf.Verify(opts); err != nil {
		return invalid("peers would not accept this node's certificate as a server's: %v", err)
	}
	opts.Roots, opts.KeyUsages = c.ClientCAs, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if _, err := leaf.Verify(opts); err != nil {
		return invalid("peers would not accept this node's certificate as a client's: %v", err)
	}
	return nil
}
