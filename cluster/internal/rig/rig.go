// Package rig runs the OS processes of the fault tests and the benchmark.
package rig

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"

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
	NoSync         bool
}

// etcdVariable makes a program that links this package a member of etcd. The packages of Debian and
// conda-forge are releases that a node refuses.
const etcdVariable = "XTC_RIG_ETCD"

type member struct {
	Etcd
	Index int
}

// Command returns the command that starts member i, or starts it again. That is this program, which
// must call ServeEtcd as it starts.
func (e Etcd) Command(i int) *exec.Cmd {
	self, err := os.Executable()
	text, _ := json.Marshal(member{e, i}) // strings and numbers cannot fail
	cmd := exec.Command(self)
	cmd.Env, cmd.Err = append(os.Environ(), etcdVariable+"="+string(text)), err
	return cmd
}

// ServeEtcd returns at once, unless this program was started by Command. Then it never does.
func ServeEtcd() {
	text := os.Getenv(etcdVariable)
	if text == "" {
		return
	}
	var m member
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		log.Fatal(err)
	}
	var all []string
	for i, addr := range m.Peers {
		all = append(all, fmt.Sprintf("m%d=http://%s", i, addr))
	}
	ca, cert, key := Files(m.Dir)
	cfg := embed.NewConfig()
	cfg.Name, cfg.InitialCluster = fmt.Sprint("m", m.Index), strings.Join(all, ",")
	cfg.Dir, cfg.UnsafeNoFsync, cfg.EnableGRPCGateway, cfg.LogLevel = filepath.Join(m.Dir, cfg.Name), m.NoSync, false, "error"
	cfg.ListenClientUrls = []url.URL{{Scheme: "https", Host: m.Clients[m.Index]}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: m.Peers[m.Index]}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, cfg.ListenPeerUrls
	cfg.ClientTLSInfo = transport.TLSInfo{CertFile: cert, KeyFile: key, TrustedCAFile: ca, ClientCertAuth: true}
	cfg.ElectionMs = uint(m.Election.Milliseconds())
	cfg.TickMs = cfg.ElectionMs / 10
	e, err := embed.StartEtcd(cfg)
	if err == nil {
		err = <-e.Err()
	}
	log.Fatal(err)
}
