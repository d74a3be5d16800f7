//go:build linux && !race

package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/cluster/internal/rig"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

const serviceVariable = "XTC_FAULTS_SERVICE"

var note = svr.NewMethod[string, struct{}]("note")

// A service is a node as one would deploy it. Its holders append what they handle to one file, and
// its senders what they have sent to another.
type service struct {
	Name, Dir string
	Endpoints []string
}

func (s service) appendLine(file, line string) error {
	f, err := os.OpenFile(filepath.Join(s.Dir, file), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(line + "\n")
	return err
}

func (s service) holder(string, cluster.Token) proc.Spec {
	return svr.Def[service]{
		Init: func(*proc.Proc) (service, error) { return s, nil },
		Routes: []svr.Route[service]{svr.Handle(note, func(s service, _ context.Context, line string) (struct{}, error) {
			return struct{}{}, s.appendLine("handled", line)
		})},
		Terminate: func(service, *proc.Proc, error) { time.Sleep(5 * time.Millisecond) },
	}
}

// send makes three casts to each call, until it is stopped.
func (s service) send(p *proc.Proc, c *cluster.Cluster) error {
	ctx := context.WithoutCancel(p)
	fmt.Println("ready")
	for n := 0; p.Sleep(10*time.Millisecond) == nil; n++ {
		for k := range 13 {
			to, line := c.Entity("room", fmt.Sprint(k)), fmt.Sprint(s.Name, "/", k, " ", n)
			if k == 0 {
				to = c.Named("leader")
			}
			var err error
			if (n+k)%4 == 0 {
				_, err = note.Call(ctx, to, line)
			} else {
				err = note.Cast(ctx, to, line)
			}
			if err != nil {
				line = "failed " + err.Error()
			}
			if err := s.appendLine("sent", line); err != nil {
				return err
			}
		}
	}
	return nil
}

func runService(text string) error {
	var s service
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	tls, err := rig.TLS(s.Dir)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	cfg := cluster.Config{Cluster: "deploy", Name: s.Name, Endpoints: s.Endpoints, TLS: tls, Lease: longWait}
	return cluster.Run(ctx, cfg, func(c *cluster.Cluster) sup.Tree {
		return sup.Tree{Children: []sup.Child{
			{Spec: c.Singleton("leader", func(t cluster.Token) proc.Spec { return s.holder("", t) })},
			{Spec: c.Entities("room", s.holder, cluster.WithRebalance(50))},
			{Spec: proc.Func(func(p *proc.Proc) error { return s.send(p, c) }), Shutdown: longWait},
		}}
	})
}

// Three nodes are each replaced twice. All of them call and cast meanwhile.
func TestRollingDeploy(t *testing.T) {
	testenv.NeedLong(t)
	etcd := must(devetcd.Start(t.Context(), devetcd.Config{}))
	defer etcd.Close()
	dir := t.TempDir()
	if err := must(devca.New()).WriteFiles(dir); err != nil {
		t.Fatal(err)
	}
	started := 0
	start := func() *exec.Cmd {
		started++
		cmd := exec.Command(must(os.Executable()))
		cmd.Env = append(os.Environ(), serviceVariable+"="+string(must(json.Marshal(service{fmt.Sprint(started), dir, etcd.Endpoints()}))))
		cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		out := must(cmd.StdoutPipe())
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { kill(cmd) })
		must(bufio.NewReader(out).ReadString('\n'))
		return cmd
	}
	stop := func(cmd *exec.Cmd) {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
			t.Fatal(err)
		}
	}
	nodes := []*exec.Cmd{start(), start(), start()}
	for i := range 6 {
		time.Sleep(200 * time.Millisecond)
		if i%2 == 0 { // with a spare, and without
			nodes = append(nodes, start())
			stop(nodes[i])
		} else {
			stop(nodes[i])
			nodes = append(nodes, start())
		}
	}
	for _, cmd := range nodes[6:] {
		stop(cmd)
	}

	read := func(file string) (streams map[string][]string, lines int) {
		streams = map[string][]string{}
		for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(dir, file))))) {
			stream, n, _ := strings.Cut(line, " ")
			streams[stream], lines = append(streams[stream], n), lines+1
		}
		return streams, lines
	}
	sent, total := read("sent")
	handled, _ := read("handled")
	for stream, want := range sent {
		if got := handled[stream]; !slices.Equal(got, want) {
			t.Errorf("%s: sent %q, handled %q", stream, want, got)
		}
	}
	if t.Logf("%d requests in %d streams", total, len(sent)); len(sent) < 6*13 {
		t.Error("too few streams")
	}
}
