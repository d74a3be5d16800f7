//go:build !unix

package pgtest

import (
	"os"
	"syscall"
)

var crashSignal = os.Kill

func unprivileged() *syscall.SysProcAttr { return nil }
func giveAway(...string) error           { return nil }
