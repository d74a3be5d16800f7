//go:build !linux

package testenv

// Linux is described in linux.go.
const Linux = false
