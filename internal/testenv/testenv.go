// Package testenv tells tests what the machine that runs them has.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Long reports whether tests are to take their long form: more seeds, or a fault lab.
// make test-all runs each package whose tests ask, once more and with XTC_TEST_LONG=1.
func Long() bool { return os.Getenv("XTC_TEST_LONG") == "1" }

// NeedLong skips a test that is too slow for make test.
func NeedLong(tb testing.TB) {
	tb.Helper()
	if !Long() {
		tb.Skip("runs in make test-all, or with XTC_TEST_LONG=1")
	}
}

// Need returns the path of an outside program, or skips the test with its name.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(tb, program)
	}
	return path
}

// Missing skips the test for want of what. CI sets XTC_REQUIRE_TOOLS=1, which
// makes that a failure, so that a broken install cannot pass for a green run.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("XTC_REQUIRE_TOOLS") == "1" {
		tb.Fatalf("needs %s", what)
	}
	tb.Skipf("needs %s", what)
}
