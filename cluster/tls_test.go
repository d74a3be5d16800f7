package cluster_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/goxtc/goxtc/cluster"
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

	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for what, edit := range map[string]func(string) string{
		"CRLF":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"a byte order mark": func(s string) string { return "\ufeff" + s },
		"UTF-16":            func(s string) string { return must(utf16.String(s)) },
		"text above":        func(s string) string { return "Bag Attributes\n  friendlyName: x\n" + s },
		"no last newline":   strings.TrimSpace,
	} {
		roots, both := filepath.Join(dir, "roots"), filepath.Join(dir, "both")
		b.ok(os.WriteFile(roots, []byte(edit(string(must(os.ReadFile(ca))))), 0o600))
		b.ok(os.WriteFile(both, []byte(edit(string(must(os.ReadFile(key)))+string(must(os.ReadFile(cert))))), 0o600))
		got, err := cluster.LoadTLS(roots, both, both)
		if err != nil || !got.RootCAs.Equal(want.RootCAs) || !bytes.Equal(got.Certificates[0].Leaf.Raw, want.Certificates[0].Leaf.Raw) {
			t.Errorf("files with %s: %v", what, err)
		}
	}
	for _, files := range [][3]string{{key, cert, key}, {ca, key, cert}, {ca, ca, key}} {
		_, err := cluster.LoadTLS(files[0], files[1], files[2])
		b.is(err, xtc.ErrInvalid)
	}
	_, err := cluster.LoadTLS(ca, cert, key+"x")
	b.is(err, os.ErrNotExist)
}
