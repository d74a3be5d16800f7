package main

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	xnet "github.com/goxtc/goxtc/net"
)

func TestMain(m *testing.M) {
	runChildIfAsked()
	m.Run()
}

func testSink(t *testing.T) string {
	addr, stop, err := startSink(os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return addr
}

func TestEveryPath(t *testing.T) {
	svg := filepath.Join(t.TempDir(), "plot.svg")
	var out strings.Builder
	args := []string{"-peer", testSink(t), "-rounds=1", "-time=1ms", "-sizes=1,100K", "-svg", svg}
	if err := run(t.Context(), args, &out, os.Stderr); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.Count(got, "| 100 KiB |") != len(metrics()) || !strings.Contains(got, "zerocopy: fell back") {
		t.Errorf("got:\n%s", got)
	}
	plot, err := os.ReadFile(svg)
	if err == nil {
		err = xml.Unmarshal(plot, new(struct{}))
	}
	if err != nil || strings.Contains(string(plot), "NaN") {
		t.Errorf("%v in the plot:\n%s", err, plot)
	}
}

func TestWrongBytesFail(t *testing.T) {
	wrong := newFrame(64)
	wrong[9]++
	p := path{send: func(ctx context.Context, c *xnet.Conn, _ *message) error {
		return write(ctx, c, &message{frame: wrong})
	}}
	_, err := runRound(t.Context(), p, testSink(t), &message{frame: newFrame(64)}, time.Millisecond)
	if err == nil || !strings.Contains(err.Error(), "CRC") {
		t.Fatalf("got %v, want a wrong CRC", err)
	}
}

func TestBadFlags(t *testing.T) {
	for _, args := range []string{"x", "-sizes=0", "-sizes=17M", "-sizes=1G", "-rounds=0", "-time=0s", "-run=nothing", "-sink=a -peer=b"} {
		if _, err := parseFlags(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestGoldenRequest(t *testing.T) {
	got, err := binary.Append(nil, binary.BigEndian, request{version, feed, 64, 5, 7})
	const want = "78696f01" + "00000003" + "00000040" + "0000000000000005" + "0000000000000007"
	if err != nil || hex.EncodeToString(got) != want {
		t.Fatalf("got %x, %v", got, err)
	}
}
