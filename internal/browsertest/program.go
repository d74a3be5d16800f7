package browsertest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

func Eventually(tb testing.TB, what string, ok func() bool) {
	tb.Helper()
	for end := time.Now().Add(lt.Patience); !ok(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Outside returns a command for another program. Its time runs from now, so call t.Parallel first.
// Such tests do not run a second time for the race detector.
func Outside(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	if testenv.Race {
		t.Skip("outside programs run in the plain build")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*lt.Patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, testenv.Need(t, program), args...)
}

// Launch starts a server, and returns the URL of the loopback port that it announces.
func Launch(t *testing.T, cmd *exec.Cmd, announcement string) string {
	t.Helper()
	r, w, err := os.Pipe()
	lt.OK(t, err)
	cmd.Stdout, cmd.Stderr = w, w
	lt.OK(t, errors.Join(cmd.Start(), w.Close()))
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		r.Close()
	})
	lines, pattern, said := bufio.NewScanner(r), regexp.MustCompile(announcement), ""
	for lines.Scan() {
		if m := pattern.FindStringSubmatch(lines.Text()); m != nil {
			go func() {
				for lines.Scan() { //nolint:revive // a full pipe would stop it
				}
			}()
			return "http://127.0.0.1:" + m[1]
		}
		said += lines.Text() + "\n"
	}
	t.Fatalf("%s ended after:\n%s", cmd.Path, said)
	return ""
}

// Fetch makes a request and decodes the answer into v.
func Fetch(method, url, body string, v any) error {
	ctx, cancel := context.WithTimeout(context.Background(), lt.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(v)
}
