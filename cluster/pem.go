package cluster

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"
)

// LoadTLS reads a value for [Config.TLS] or [Config.EtcdTLS] from PEM files: the
// authorities to trust, the node's certificate followed by any intermediates, and its
// unencrypted key. The last two may be one file.
//
// A file is loaded whole, however it was indented, joined or encoded, or else the error
// matches xtc.ErrInvalid and names the line of the damage.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	var files [3]pemFile
	for i, name := range []string{caFile, certFile, keyFile} {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, fmt.Errorf("cluster: %w", err)
		}
		if files[i], err = parsePEM(data); err != nil {
			return nil, invalid("%s: %v", name, err)
		}
	}
	ca, cert, key := files[0], files[1], files[2]
	roots := x509.NewCertPool()
	switch {
	case !roots.AppendCertsFromPEM(ca.certs):
		return nil, invalid("%s has no certificate in PEM form", caFile)
	case cert.certs == nil:
		return nil, invalid("%s has no certificate in PEM form", certFile)
	case key.keys == nil && key.encrypted:
		return nil, invalid("the key in %s is encrypted; openssl pkey can decrypt it", keyFile)
	case key.keys == nil:
		return nil, invalid("%s has no private key in PEM form", keyFile)
	}
	pair, err := tls.X509KeyPair(cert.certs, key.keys)
	if err != nil {
		return nil, invalid("%s does not begin with the certificate of the key in %s: %v", certFile, keyFile, err)
	}
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}

// A pemFile has a file's certificates and keys, as clean PEM.
type pemFile struct {
	certs, keys []byte
	encrypted   bool // it also had an encrypted key
}

var (
	// The body admits single dashes, for the headers of an encrypted key.
	pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----((?:-?[^-])*)-----END ([A-Z0-9 ]+)-----`)

	// pemDebris is what is left of a damaged block: a marker, the start of one at the end
	// of the file, or the first line of a body.
	pemDebris = regexp.MustCompile(`(?i:(BEGIN|END) [A-Z0-9 ]*(CERTIFICATE|KEY) *-)|(BEGIN|END) CERTIFICATE|--(BEGIN|END)|-----B[EGI]*\s*$|\bMI[A-Za-z0-9+/]{60}`)
)

// parsePEM finds the blocks itself, since package pem passes over one that is indented,
// follows a byte order mark or is damaged, and says nothing.
func parsePEM(data []byte) (f pemFile, err error) {
	// PEM is ASCII, so this undoes UTF-16 and byte order marks, in joined files too.
	text := string(bytes.Map(func(r rune) rune {
		if r == 0 || r > unicode.MaxASCII {
			return -1
		}
		return r
	}, data))
	line := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	for at := 0; ; {
		m := pemBlock.FindStringSubmatchIndex(text[at:])
		between := text[at:]
		if m != nil {
			between = between[:m[0]]
		}
		if debris := pemDebris.FindStringIndex(between); debris != nil {
			return f, fmt.Errorf("line %d: a PEM block is cut short, or its BEGIN or END line is damaged", line(at+debris[0]))
		}
		if m == nil {
			return f, nil
		}
		part := func(i int) string { return text[at+m[2*i] : at+m[2*i+1]] }
		if err := f.add(part(1), part(2), part(3)); err != nil {
			return f, fmt.Errorf("line %d: %w", line(at+m[0]), err)
		}
		at += m[1]
	}
}

func (f *pemFile) add(begin, body, end string) error {
	switch {
	case begin != end:
		return fmt.Errorf("BEGIN %s is closed by END %s", begin, end)
	case begin == "ENCRYPTED PRIVATE KEY" || strings.Contains(body, ",ENCRYPTED"):
		f.encrypted = true
		return nil
	}
	der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
	if err != nil {
		return fmt.Errorf("the %s block is damaged: %w", begin, err)
	}
	clean := pem.EncodeToMemory(&pem.Block{Type: begin, Bytes: der})
	switch {
	case begin == "CERTIFICATE":
		if _, err := x509.ParseCertificate(der); err != nil {
			return fmt.Errorf("the certificate is damaged: %w", err)
		}
		f.certs = append(f.certs, clean...)
	case strings.HasSuffix(begin, "PRIVATE KEY"):
		f.keys = append(f.keys, clean...)
	case strings.HasSuffix(begin, "CERTIFICATE") || begin == "PKCS7" || begin == "CMS":
		return fmt.Errorf("a %s block cannot be read; convert it to CERTIFICATE blocks", begin)
	}
	return nil
}
