package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func noise(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(b)
	return b
}

func startBroker(t *testing.T, patience time.Duration) (addr string) {
	ln, err := xnet.Listen(t.Context(), "tcp", "127.0.0.1:0", xnet.WithMaxFrame(maxFrame))
	check(t, err)
	loop := xtc.NewLoop(xtc.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() {
		check(t, loop.Shutdown(context.Background()))
		ln.Close()
	})
	_, err = broker(ln, patience).Start(t.Context(), proc.WithLoop(loop))
	check(t, err)
	return ln.Addr().String()
}

func join(t *testing.T, addr string, role byte, topic string) *xnet.Conn {
	c, err := connect(t.Context(), addr, role, topic)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestDemo(t *testing.T) {
	for _, size := range []int{0, 1, 3<<20 + 7} {
		path := filepath.Join(t.TempDir(), "data")
		check(t, os.WriteFile(path, noise(size), 0o600))
		var out strings.Builder
		check(t, run(t.Context(), []string{path}, nil, &out, io.Discard))
		if s := out.String(); strings.Count(s, "SHA-256 matches") != demoSubscribers-1 ||
			strings.Count(s, "cut off") != 1 || !strings.Contains(s, "panicked") {
			t.Errorf("%d bytes:\n%s", size, s)
		}
	}
}

func TestReportNoticesDamage(t *testing.T) {
	good, cut := receipt{sum: []byte{1}}, receipt{err: errCut}
	for name, rs := range map[string][]receipt{
		"wrong sum": {cut, {sum: []byte{2}}},
		"two cut":   {cut, cut, good},
		"none cut":  {good},
	} {
		if report(rs, good.sum, time.Second, io.Discard) == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

// background runs a command and returns its first line of status.
func background(ctx context.Context, t *testing.T, out io.Writer, args ...string) (string, <-chan error) {
	r, w := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := run(ctx, args, nil, out, w)
		w.CloseWithError(err)
		done <- err
	}()
	line, err := bufio.NewReader(r).ReadString('\n')
	check(t, err)
	return strings.TrimSpace(line), done
}

func TestCommands(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	line, served := background(ctx, t, nil, "serve", "-addr", "127.0.0.1:0")
	addr := strings.TrimPrefix(line, "listening on ")
	var got, other bytes.Buffer
	_, subbed := background(t.Context(), t, &got, "sub", "-addr", addr, "news")
	_, following := background(t.Context(), t, &other, "sub", "-addr", addr, "-follow", "sport")

	want := noise(1 << 20)
	check(t, run(ctx, []string{"pub", "-addr", addr, "news"}, bytes.NewReader(want), nil, nil))
	check(t, <-subbed)
	if !bytes.Equal(got.Bytes(), want) {
		t.Errorf("got %d bytes that differ from the %d published", got.Len(), len(want))
	}
	// A shutdown delivers what the broker has acknowledged.
	for _, s := range []string{"one ", "two"} {
		check(t, run(ctx, []string{"pub", "-addr", addr, "sport"}, strings.NewReader(s), nil, nil))
	}
	stop()
	check(t, <-served)
	if err := <-following; !errors.Is(err, errCut) || other.String() != "one two" {
		t.Errorf("-follow got %q, %v", other.String(), err)
	}
}

func TestBadArguments(t *testing.T) {
	for _, args := range [][]string{{"a", "b"}, {"pub"}, {"sub"}, {"serve", "x"}, {"serve", "-follow"}, {"-x"}} {
		if err := run(t.Context(), args, nil, nil, nil); !errors.Is(err, errUsage) {
			t.Errorf("%q: %v", args, err)
		}
	}
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "missing")} {
		if err := run(t.Context(), []string{path}, nil, nil, nil); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// exchange sends raw bytes, half-closes and returns all that comes back.
func exchange(t *testing.T, addr, send string) string {
	c, err := net.Dial("tcp", addr)
	check(t, err)
	defer c.Close()
	_, err = io.WriteString(c, send)
	check(t, err)
	check(t, c.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(c)
	check(t, err)
	return string(got)
}

func TestGoldenSession(t *testing.T) {
	const (
		ok     = "\x00\x00\x00\x01K"
		stream = "\x00\x00\x00\x03Mhi" + "\x00\x00\x00\x01Z"
	)
	addr := startBroker(t, time.Minute)
	s := join(t, addr, kindSubscribe, "t")
	if got := exchange(t, addr, "\x00\x00\x00\x03P\x01t"+stream); got != ok+ok {
		t.Errorf("publisher got %q", got)
	}
	got := make([]byte, len(stream))
	if _, err := io.ReadFull(s, got); err != nil || string(got) != stream {
		t.Errorf("subscriber got %q, %v", got, err)
	}
}

func TestBadClientsAreToldWhy(t *testing.T) {
	addr := startBroker(t, time.Minute)
	for send, want := range map[string]string{
		"\x00\x00\x00\x00":                        "first frame",
		"\x00\x00\x00\x03S\x02t":                  "version 2",
		"\x00\x00\x00\x02S\x01":                   "a topic has",
		"\x00\x00\x00\x03S\x01t\x00\x00\x00\x01M": "unexpected frame",
		"\x00\x00\x00\x09S":                       "unexpected EOF",
		"GET / HTTP/1.0\r\n\r\n":                  "too large",
	} {
		if got := exchange(t, addr, send); !strings.Contains(got, want) {
			t.Errorf("%q: got %q, want %q", send, got, want)
		}
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	c, err := xnet.Dial(t.Context(), "tcp", startBroker(t, time.Millisecond))
	check(t, err)
	defer c.Close()
	if _, err := next(t.Context(), c); err == nil || !strings.Contains(err.Error(), "no hello") {
		t.Fatal(err)
	}
}

func TestStalledSubscriberIsCutOff(t *testing.T) {
	t.Parallel()
	addr := startBroker(t, time.Second)
	stalled := join(t, addr, kindSubscribe, "t")
	data := noise(32 << 20) // more than its backlog and the kernel hold
	_, err := publish(t.Context(), join(t, addr, kindPublish, "t"), bytes.NewReader(data))
	check(t, err)
	var got bytes.Buffer
	if _, err := consume(t.Context(), stalled, &got); !errors.Is(err, errCut) || !bytes.HasPrefix(data, got.Bytes()) {
		t.Fatalf("got %d bytes, %v; want a prefix and then a cut", got.Len(), err)
	}
}

func TestErlangClient(t *testing.T) {
	t.Parallel()
	escript := testenv.Need(t, "escript")
	ctx, addr := t.Context(), startBroker(t, time.Minute)
	back := join(t, addr, kindSubscribe, "from-erlang")
	_, port, _ := net.SplitHostPort(addr)
	cmd := exec.CommandContext(ctx, escript, filepath.Join("testdata", "client.escript"), port)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	if line, err := bufio.NewReader(stdout).ReadString('\n'); strings.TrimSpace(line) != "ready" {
		t.Fatalf("escript said %q, %v", line, err)
	}

	c := join(t, addr, kindPublish, "to-erlang")
	for _, size := range []int{0, 1, 255, 256, 5000, 70000, maxFrame - 1} {
		body := noise(size)
		check(t, c.SendFramev(ctx, []byte{kindMessage}, body))
		got, err := next(ctx, back)
		check(t, err)
		if slices.Reverse(body); !bytes.Equal(got.Bytes()[1:], body) {
			t.Fatalf("%d bytes came back wrong", size)
		}
	}
	check(t, c.SendFrame(ctx, []byte{kindEnd}))
	_, err = consume(ctx, back, io.Discard)
	check(t, err)
	check(t, cmd.Wait())
}

func FuzzParseHello(f *testing.F) {
	f.Add(hello(kindSubscribe, "news"))
	f.Add([]byte{kindPublish, version})
	f.Fuzz(func(t *testing.T, frame []byte) {
		role, topic, err := parseHello(frame)
		if err == nil && (topic == "" || len(topic) > maxTopic || !bytes.Equal(hello(role, topic), frame)) {
			t.Fatalf("%q parsed as %q, %q", frame, role, topic)
		}
	})
}
