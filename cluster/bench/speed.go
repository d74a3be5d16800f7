package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goxtc/goxtc/cluster/internal/rig"
)

//go:embed peer_bench.erl
var erlangSource []byte

type workload struct {
	name, op     string
	procs, bytes int
}

var workloads = []workload{
	{"call, 64 B, 1 caller", "call", 1, 64},
	{"call, 64 B, 64 callers", "call", 64, 64},
	{"call, a struct, 64 callers", "value", 64, 0},
	{"send, 64 B", "send", 1, 64},
	{"send, 4 KiB", "send", 1, 4096},
}

func (b *bench) speed(ctx context.Context) error {
	erlang, err := b.erlang(ctx)
	if err != nil {
		return err
	}
	var children []*child // the two servers, and then the two clients
	for _, start := range []func() (*child, error){
		func() (*child, error) { return b.node(ctx, settings{Cluster: "speed", Name: "server", Standby: true}) },
		func() (*child, error) { return erlang("server") },
		func() (*child, error) { return b.node(ctx, settings{Cluster: "speed", Name: "client"}) },
		func() (*child, error) { return erlang("client", "-dist_listen", "false") },
	} {
		c, err := start()
		if err != nil {
			return err
		}
		defer c.stop()
		children = append(children, c)
	}
	heading("workload", "goxtc, thousands a second", "Erlang", "ratio")
	for _, w := range workloads {
		if strings.Contains(w.name, *match) {
			if err := compare(w, children[2:]); err != nil {
				return err
			}
		}
	}
	return nil
}

// compare takes turns between the clients. The first round only warms them up.
func compare(w workload, clients []*child) error {
	var rates [2][]float64
	var ratios []float64
	for round := range *rounds + 1 {
		for turn := range clients {
			side := (round + turn) % 2
			var ops, ns float64
			if err := clients[side].ask(fmt.Sprint(w.op, " ", w.procs, w.bytes, span.Milliseconds()), &ops, &ns); err != nil {
				return err
			}
			rates[side] = append(rates[side], ops/ns*1e6)
		}
		ratios = append(ratios, rates[0][round]/rates[1][round])
	}
	row(w.name, spread("%.1f", rates[0][1:]), spread("%.1f", rates[1][1:]), spread("%.2f", ratios[1:]))
	return nil
}

// erlang returns a function that starts a node with no epmd, and with the certificates,
// the version of TLS and the cipher that Go's nodes use.
func (b *bench) erlang(ctx context.Context) (func(name string, flags ...string) (*child, error), error) {
	ca, cert, key := rig.Files(b.dir)
	common := fmt.Sprintf(`{cacertfile, %q}, {certfile, %q}, {keyfile, %q}, {verify, verify_peer}, {versions, ['tlsv1.3']},
		{ciphers, "TLS_AES_128_GCM_SHA256"}`, ca, cert, key)
	options, source := filepath.Join(b.dir, "tls.conf"), filepath.Join(b.dir, "peer_bench.erl")
	addr, err := freeAddr()
	err = errors.Join(err, os.WriteFile(source, erlangSource, 0o600), os.WriteFile(options, fmt.Appendf(nil,
		`[{server, [%s, {fail_if_no_peer_cert, true}]}, {client, [%[1]s, {server_name_indication, "localhost"}]}].`, common), 0o600))
	if err != nil {
		return nil, err
	}
	if out, err := exec.CommandContext(ctx, "erlc", "-o", b.dir, source).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("erlc: %w: %s", err, out)
	}
	_, port, _ := net.SplitHostPort(addr)
	cookie := rand.Text()
	return func(name string, flags ...string) (*child, error) {
		cmd := exec.CommandContext(ctx, "erl", slices.Concat(strings.Fields(*erlFlags), flags, []string{
			"-noshell", "-name", name + "@127.0.0.1", "-setcookie", cookie, "-proto_dist", "inet_tls", "-ssl_dist_optfile", options,
			"-start_epmd", "false", "-erl_epmd_port", port, "-kernel", "inet_dist_use_interface", "{127,0,0,1}", "-s", "peer_bench", name,
		})...)
		cmd.Dir = b.dir
		return launch(cmd)
	}, nil
}
