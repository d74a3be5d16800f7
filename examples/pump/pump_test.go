package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xproc"
)

func TestMain(m *testing.M) {
	xproc.Main(compressor)
	if err := os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func TestOutputSurvivesAKill(t *testing.T) {
	source, err := os.ReadFile("job.go")
	lt.OK(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), lt.Patience)
	defer cancel()
	for _, data := range [][]byte{bytes.Repeat(source, 60), nil} {
		input, output := filepath.Join(t.TempDir(), "in"), filepath.Join(t.TempDir(), "out.gz")
		lt.OK(t, os.WriteFile(input, data, 0o600))
		var progress strings.Builder
		j := job{workers: 2, chunk: 20_000, kill: true}
		lt.OK(t, j.run(ctx, input, output, &progress))
		for _, want := range []string{"killing child", "100%", "verified"} {
			if !strings.Contains(progress.String(), want) {
				t.Errorf("no %q in %q", want, &progress)
			}
		}
		lt.Is(t, j.run(ctx, input, output, io.Discard), os.ErrExist)

		packed, err := os.ReadFile(output)
		lt.OK(t, err)
		z, err := gzip.NewReader(bytes.NewReader(packed))
		lt.OK(t, err)
		got, err := io.ReadAll(z)
		lt.OK(t, err)
		lt.Equal(t, bytes.Equal(got, data), true)
		if verify(strings.NewReader("another file"), bytes.NewReader(packed), io.Discard) == nil {
			t.Error("the wrong input verifies")
		}
	}
}
