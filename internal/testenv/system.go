package testenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// emulator is "qemu" or "wine" when .ci/systems runs the tests under that program.
func emulator() string { return os.Getenv("XTC_TEST_EMULATOR") }

// Emulated reports whether the tests run under qemu or Wine, which are slow enough that
// the largest tests scale down.
func Emulated() bool { return emulator() != "" }

// SkipUnderWine skips a test of something that Windows does and Wine does not.
func SkipUnderWine(tb testing.TB, why string) {
	tb.Helper()
	if emulator() == "wine" {
		tb.Skip("Wine " + why)
	}
}

// NeedUnixSockets skips a test where there are none.
func NeedUnixSockets(tb testing.TB) {
	tb.Helper()
	SkipUnderWine(tb, "has no Unix sockets")
}

// NeedUDP skips a test where package net cannot open a UDP socket.
func NeedUDP(tb testing.TB) {
	tb.Helper()
	SkipUnderWine(tb, "refuses an option that Go sets on every UDP socket")
}

// NeedResets skips a test that must tell a TCP reset from a clean end.
func NeedResets(tb testing.TB) {
	tb.Helper()
	SkipUnderWine(tb, "reports a reset only to a call that is already waiting")
}

// TempDir is tb.TempDir, and also works under Wine 8, where os.RemoveAll cannot remove a
// directory that is not empty.
func TempDir(tb testing.TB) string {
	tb.Helper()
	dir := tb.TempDir()
	if emulator() != "wine" {
		return dir
	}
	tb.Cleanup(func() { // tb's own cleanup follows, and reports whatever is left
		var paths []string
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			paths = append(paths, path)
			return nil
		})
		for _, path := range slices.Backward(paths) {
			_ = os.Remove(path)
		}
	})
	return dir
}
