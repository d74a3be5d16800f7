// Package rig runs the OS processes of the fault tests and the benchmark.
package rig

import (
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/goxtc/goxtc/cluster"
)

// Files returns the paths of what devca wrote into dir.
func Files(dir string) (ca, cert, key string) {
	return filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
}

// TLS loads what devca wrote into dir.
func TLS(dir string) (*tls.Config, error) { return cluster.LoadTLS(Files(dir)) }

// Etcd describes an etcd cluster whose clients need certificates.
type Etcd struct {
	Dir            string // has what devca wrote, and gets the data
	Clients, Peers []string
	Election       time.Duration
}

// Command returns the command that starts member i, or starts it again.
func (e Etcd) Command(i int) *exec.Cmd {
	var all []string
	for j, addr := range e.Peers {
		all = append(all, fmt.Sprintf("m%d=http://%s", j, addr))
	}
	ca, cert, key := Files(e.Dir)
	name, client, peer := fmt.Sprint("m", i), "https://"+e.Clients[i], "http://"+e.Peers[i]
	cmd := exec.Command("etcd", "--name", name, "--data-dir", filepath.Join(e.Dir, name),
		"--listen-client-urls", client, "--advertise-client-urls", client,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", strings.Join(all, ","),
		"--client-cert-auth", "--trusted-ca-file", ca, "--cert-file", cert, "--key-file", key,
		"--heartbeat-interval", fmt.Sprint(e.Election.Milliseconds()/10), "--election-timeout", fmt.Sprint(e.Election.Milliseconds()),
		"--logger", "zap", "--log-level", "error")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // etcd takes ETCD_* variables as flags
	return cmd
}
