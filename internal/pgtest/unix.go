//go:build unix

package pgtest

import (
	"errors"
	"os"
	"syscall"
)

const crashSignal = syscall.SIGQUIT

// PostgreSQL refuses to run as root, so under root it runs as nobody.
const nobody = 65534

func unprivileged() *syscall.SysProcAttr {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

func giveAway(paths ...string) (err error) {
	for _, path := range paths {
		if os.Geteuid() == 0 {
			err = errors.Join(err, os.Chown(path, nobody, nobody))
		}
	}
	return err
}
