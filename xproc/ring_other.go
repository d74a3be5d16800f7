//go:build !linux

package xproc

import (
	"os"
	"os/exec"
)

// With no region, every frame goes by the connection.

func shareRegion(*exec.Cmd) ([]byte, int, *os.File) { return nil, 0, nil }

func mapInherited(int) []byte { return nil }

func unmap([]byte) {}
