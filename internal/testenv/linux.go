//go:build linux

package testenv

// Linux says that the code for Linux is compiled. It is not in the portable build, whatever
// runtime.GOOS is.
const Linux = true
