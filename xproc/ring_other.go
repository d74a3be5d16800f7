//go:build !linux

package xproc

import (
	"os"
	"os/exec"
)

// With no region, every frame goes by the connection.

func share(*exec.Cmd) ([]byte, int, *os.File) { return nil, 0, nil }

func adopt(int) []byte { return nil }

func unmap([]byte) {}
