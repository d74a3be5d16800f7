package cluster_test

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/xtc"
)

func TestLoadTLS(t *testing.T) {
	b := newBed(t)
	dir := t.TempDir()
	b.ok(authority.WriteFiles(dir))
	b.is(authority.WriteFiles(dir), os.ErrExist)
	ca, cert, key := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	want := must(cluster.LoadTLS(ca, cert, key))
	x, y := b.join(func(c *cluster.Config) { c.TLS = want }), b.join()
	b.standby(x)
	b.ask(y.Named("s"))

	for _, files := range [][3]string{{key, cert, key}, {ca, key, cert}, {ca, ca, key}} {
		_, err := cluster.LoadTLS(files[0], files[1], files[2])
		b.is(err, xtc.ErrInvalid)
	}
	_, err := cluster.LoadTLS(ca, cert, key+"x")
	b.is(err, os.ErrNotExist)
}

// pemSamples has the text of two authorities, and of a certificate and its key.
type pemSamples struct{ ca, otherCA, cert, key string }

func newPEMSamples(tb testing.TB) pemSamples {
	var dirs [2]string
	for i := range dirs {
		dirs[i] = tb.TempDir()
		if err := must(devca.New()).WriteFiles(dirs[i]); err != nil {
			tb.Fatal(err)
		}
	}
	read := func(i int, name string) string { return string(must(os.ReadFile(filepath.Join(dirs[i], name)))) }
	return pemSamples{read(0, "ca.pem"), read(1, "ca.pem"), read(0, "cert.pem"), read(0, "key.pem")}
}

func loadTexts(t *testing.T, ca, cert, key string) (*tls.Config, error) {
	dir := t.TempDir()
	write := func(name, text string) string {
		name = filepath.Join(dir, name)
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	return cluster.LoadTLS(write("ca.pem", ca), write("cert.pem", cert), write("key.pem", key))
}

func TestLoadTLSReadsFilesAsTheyAreSaved(t *testing.T) {
	s := newPEMSamples(t)
	want := must(loadTexts(t, s.ca+s.otherCA, s.cert+s.ca, s.key))
	newlines := func(with string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, "\n", with) }
	}
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string { return must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)) }
	}
	edits := map[string]func(string) string{
		"no change":         strings.Clone,
		"CRLF":              newlines("\r\n"),
		"CR":                newlines("\r"),
		"one line":          newlines(" "),
		"blank lines":       newlines("\u00a0\n\n"),
		"indentation":       func(s string) string { return "\t" + newlines("\n    ")(s) },
		"a byte order mark": func(s string) string { return "\ufeff" + s },
		"UTF-16LE":          utf16(unicode.LittleEndian),
		"UTF-16BE":          utf16(unicode.BigEndian),
		"text around":       func(s string) string { return "# Zürich\nBag Attributes\n  friendlyName: x\n" + s + "---\n" },
		"no last newline":   strings.TrimSpace,
	}
	for firstName, first := range edits {
		for secondName, second := range edits {
			both := first(s.key) + first(s.cert) + second(s.ca)
			got, err := loadTexts(t, first(s.ca)+second(s.otherCA), both, both)
			if err != nil || !got.RootCAs.Equal(want.RootCAs) ||
				!slices.EqualFunc(got.Certificates[0].Certificate, want.Certificates[0].Certificate, bytes.Equal) {
				t.Errorf("a file with %s joined to one with %s: %v", firstName, secondName, err)
			}
		}
	}
}

func TestLoadTLSNamesTheDamage(t *testing.T) {
	s := newPEMSamples(t)
	refused := func(ca, cert, key, want string) {
		t.Helper()
		if _, err := loadTexts(t, ca, cert, key); !errors.Is(err, xtc.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for:\n%s%s", err, want, ca, cert)
		}
	}
	lines := slices.Collect(strings.Lines(s.otherCA))
	damaged := []string{
		strings.Join(lines[1:len(lines)-1], ""),
		strings.ReplaceAll(s.otherCA, "-----", "——"),
		strings.ReplaceAll(s.otherCA, "CERTIFICATE", "TRUSTED CERTIFICATE"),
		strings.Replace(s.otherCA, "END CERTIFICATE", "END PRIVATE KEY", 1),
		strings.ReplaceAll(s.otherCA, "\n", "\n> "),
	}
	for i := range lines {
		damaged = append(damaged, strings.Join(slices.Delete(slices.Clone(lines), i, i+1), ""))
	}
	for n := len("-----B"); n < len(s.otherCA)-1; n += 5 {
		damaged = append(damaged, s.otherCA[:n])
	}
	for _, text := range damaged {
		refused(s.ca+text, s.cert, s.key, fmt.Sprintf("ca.pem: line %d: ", 1+strings.Count(s.ca, "\n")))
		refused(text+"\n"+s.ca, s.cert, s.key, "ca.pem: line 1: ")
		refused(s.ca, s.cert+text, s.key, "cert.pem: line ")
	}

	key, _ := pem.Decode([]byte(s.key))
	for _, block := range []*pem.Block{
		{Type: "ENCRYPTED PRIVATE KEY", Bytes: key.Bytes},
		{Type: "EC PRIVATE KEY", Bytes: key.Bytes, Headers: map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-256-CBC,00"}},
	} {
		refused(s.ca, s.cert, string(pem.EncodeToMemory(block)), "key.pem is encrypted")
	}
	der, _ := pem.Decode([]byte(s.ca))
	refused(string(der.Bytes), s.cert, s.key, "ca.pem has no certificate in PEM form")
	refused(s.ca, s.ca+s.cert, s.key, "cert.pem does not begin with the certificate of the key")
}

// Whatever lies between two certificates, both are loaded or the file is refused.
func FuzzLoadTLS(f *testing.F) {
	s := newPEMSamples(f)
	for _, seed := range []string{"", "\ufeff", "-----BEGIN CERTIFICATE-----\n", "-----BEGIN X-----,ENCRYPTED", s.key} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, between string) {
		got, err := loadTexts(t, s.ca, s.cert+between+s.otherCA, s.key)
		if err != nil {
			if !errors.Is(err, xtc.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		chain := got.Certificates[0].Certificate
		if want, _ := pem.Decode([]byte(s.otherCA)); !bytes.Equal(chain[len(chain)-1], want.Bytes) {
			t.Error("the last certificate was dropped")
		}
	})
}
