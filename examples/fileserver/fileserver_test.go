package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testcert"
	"github.com/goxtc/goxtc/internal/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A site serves a folder that lies beside a secret.
type site struct {
	url, dir string
	data     []byte
	stop     func() (log string)
}

func start(t *testing.T, cfg *tls.Config) *site {
	s := &site{dir: filepath.Join(t.TempDir(), "public"), data: make([]byte, 300_000)}
	rand.Read(s.data)
	lt.OK(t, os.Mkdir(s.dir, 0o700))
	lt.OK(t, os.WriteFile(filepath.Join(s.dir, "..", "secret"), []byte("secret"), 0o600))
	lt.OK(t, os.WriteFile(filepath.Join(s.dir, "a file"), s.data, 0o600))
	root, err := os.OpenRoot(s.dir)
	lt.OK(t, err)
	ln, err := listen(t.Context(), "127.0.0.1:0", cfg)
	lt.OK(t, err)
	var log bytes.Buffer
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer root.Close()
		defer ln.Close()
		if err := serve(ctx, ln, root, slog.New(slog.NewTextHandler(&log, nil))); err != nil {
			t.Error(err)
		}
	}()
	s.url, s.stop = "https://"+ln.Addr().String(), func() string { cancel(); <-done; return log.String() }
	t.Cleanup(func() { s.stop() })
	return s
}

func fetcher(t *testing.T, s *site, cfg *tls.Config) func(method, path string) (int, string) {
	client := &http.Transport{TLSClientConfig: cfg}
	t.Cleanup(client.CloseIdleConnections)
	return func(method, path string) (int, string) {
		req, err := http.NewRequestWithContext(t.Context(), method, s.url+path, nil)
		lt.OK(t, err)
		resp, err := client.RoundTrip(req)
		lt.OK(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		lt.OK(t, err)
		return resp.StatusCode, string(body)
	}
}

func TestCurlWithTheOwnCertificate(t *testing.T) {
	curl := testenv.Need(t, "curl")
	cert, file, err := selfSign()
	lt.OK(t, err)
	defer os.Remove(file)
	s := start(t, &tls.Config{Certificates: []tls.Certificate{cert}})
	out, err := exec.Command(curl, "-sSf", "--noproxy", "*", "--cacert", file, s.url+"/a%20file", s.url+"/").Output()
	lt.OK(t, err)
	lt.Equal(t, string(out) == string(s.data)+"a%20file\n", true)
}

func TestKernelPathIsReported(t *testing.T) {
	ca := testcert.New(t)
	s := start(t, ca.Server())
	fetch := fetcher(t, s, ca.Client())
	_, body := fetch("GET", "/a%20file")
	lt.Equal(t, body == string(s.data), true)
	fetch("HEAD", "/") // the first has been logged once this is answered
	log := s.stop()
	if !strings.Contains(log, "sent by sendfile and kernel TLS") &&
		(os.Getenv("XTC_REQUIRE_KTLS") != "" || !strings.Contains(log, "sent by read and write")) {
		t.Error(log)
	}
}

func TestCannotBeLedOutside(t *testing.T) {
	ca := testcert.New(t)
	s := start(t, ca.Server())
	paths := []string{"/../secret", "/%2e%2e/secret", "/..%2fsecret", "/..", "/" + filepath.ToSlash(filepath.Join(s.dir, "..", "secret")), "/a%00"}
	if os.Symlink("../secret", filepath.Join(s.dir, "link")) == nil {
		paths = append(paths, "/link")
	}
	fetch := fetcher(t, s, ca.Client())
	for _, path := range paths {
		if status, body := fetch("GET", path); status != http.StatusNotFound {
			t.Errorf("%s: %d %q", path, status, body)
		}
	}
	status, _ := fetch("DELETE", "/a%20file")
	lt.Equal(t, status, http.StatusMethodNotAllowed)
	status, _ = fetch("GET", "/"+strings.Repeat("x", maxHeader))
	lt.Equal(t, status, http.StatusBadRequest)
}

func TestPEMAsEditorsSaveIt(t *testing.T) {
	ca := testcert.New(t)
	caFile, certFile, keyFile := ca.Files(ca.Issue())
	leaf, err := os.ReadFile(certFile)
	lt.OK(t, err)
	issuer, err := os.ReadFile(caFile)
	lt.OK(t, err)
	chain := string(leaf) + string(issuer)
	load := func(text string) (int, error) {
		name := filepath.Join(t.TempDir(), "chain.pem")
		lt.OK(t, os.WriteFile(name, []byte(text), 0o600))
		cert, err := loadCert(name, keyFile)
		return len(cert.Certificate), err
	}
	for _, text := range []string{
		chain, strings.TrimSpace(string(leaf)) + string(issuer), "\ufeff" + string(leaf) + "\ufeff" + string(issuer),
		strings.ReplaceAll(chain, "\n", "\r"), strings.ReplaceAll(chain, "\n", " \r\n\t"),
	} {
		n, err := load(text)
		lt.OK(t, err)
		lt.Equal(t, n, strings.Count(chain, "BEGIN"))
	}
	for text, want := range map[string]string{
		chain[:len(chain)-40]:                                             "damaged",
		string(leaf) + string(issuer[:8]):                                 "damaged",
		string(leaf) + string(issuer[40:]):                                "damaged",
		string(leaf) + string(issuer[:93]) + string(issuer[158:]):         "damaged", // a line is lost
		strings.ReplaceAll(chain, "CERTIFICATE", "ENCRYPTED PRIVATE KEY"): "encrypted",
		"-\x00-\x00": "UTF-16",
		"":           "chain.pem",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
