// Package maintest runs an example's main function as a program of its own.
package maintest

import (
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const asMain = "GOXTC_TEST_AS_MAIN"

// Main is the TestMain of a package whose tests use [Serve].
func Main(m *testing.M, main func()) {
	if os.Getenv(asMain) != "" {
		main()
		return
	}
	goleak.VerifyTestMain(m)
}

// Serve starts main with args on a free port of loopback, and returns the address
// that it prints. The function sends SIGTERM, and wants a clean and silent exit.
func Serve(t *testing.T, args ...string) (addr string, terminate func()) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGTERM")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, append(args, "-addr", "127.0.0.1:0")...)
	cmd.Env = append(os.Environ(), asMain+"=1", "GORACE=atexit_sleep_ms=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it, if need be
	line, err := bufio.NewReader(stdout).ReadString('\n')
	addr, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("it printed %q: %v", line, err)
	}
	return addr, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait reports one that has gone
		if err := cmd.Wait(); err != nil || stderr.Len() > 0 {
			t.Errorf("after SIGTERM: %v\n%s", err, &stderr)
		}
	}
}
