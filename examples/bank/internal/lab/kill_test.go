package lab

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/internal/pgtest"
	"github.com/goxtc/goxtc/internal/testenv"
)

var (
	kills  = flag.Int("kills", 25, "how often to kill the server on SQLite")
	rounds = flag.Int("rounds", 1, "how often to go through the faults on PostgreSQL")
)

func TestKillsOnSQLite(t *testing.T) {
	testenv.NeedLong(t)
	t.Parallel()
	l := newLab(t, 1, databaseVar+"="+filepath.Join(t.TempDir(), "lab.db"))
	l.startClients(16, 0)
	for range *kills {
		l.progress(rand.IntN(200))
		l.kill(0)
		l.start(0)
	}
	l.judge()
}

func TestFaultsOnPostgreSQL(t *testing.T) {
	testenv.NeedLong(t)
	t.Parallel()
	db, sh := pgtest.New(t), testenv.Need(t, "sh")
	etcd := must(devetcd.Start(t.Context(), devetcd.Config{}))
	t.Cleanup(func() { ok(t, etcd.Close()) })
	relay := newRelay(t, db.Addr)
	l := newLab(t, 3, databaseVar+"="+db.URL(relay.Addr().String(), "postgres"), etcdVar+"="+etcd.Endpoints()[0])
	l.startClients(8, 8)
	signal := func(i int, name string) { // which package syscall lacks on Windows
		ok(t, exec.Command(sh, "-c", fmt.Sprint("kill -s ", name, " ", l.nodes[i].Load().cmd.Process.Pid)).Run())
	}
	for round := range *rounds {
		victim := func(n int) int {
			l.setVictim((round + n) % 3)
			l.progress(200)
			return l.victim
		}

		i := victim(0)
		l.kill(i)
		l.start(i)

		i = victim(1)
		signal(i, "STOP")
		time.Sleep(lease + lease/2)
		l.progress(200) // which the others must make without it
		signal(i, "CONT")

		for n := range 3 {
			i = victim(n)
			l.leave(i)
			l.start(i)
		}

		l.progress(200)
		db.Crash()
		ok(t, db.Resume())

		l.progress(200)
		relay.cuts.Store(20)
		l.until("cut connections", func() bool { return relay.cuts.Load() <= 0 })
		l.progress(200)
	}
	l.judge()
}

// A relay lies between the nodes and PostgreSQL. While cuts is positive, it lets commits through,
// waits until each has been answered, and closes the connection in place of that answer.
type relay struct {
	net.Listener
	cuts atomic.Int64
}

func newRelay(t *testing.T, target string) *relay {
	r := &relay{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
	var wg sync.WaitGroup
	t.Cleanup(func() {
		ok(t, r.Close())
		wg.Wait()
	})
	wg.Go(func() {
		for node, err := r.Accept(); err == nil; node, err = r.Accept() {
			wg.Go(func() { r.serve(node, target) })
		}
	})
	return r
}

// A filter is a writer made of a function.
type filter func([]byte) (int, error)

func (f filter) Write(p []byte) (int, error) { return f(p) }

func (r *relay) serve(node net.Conn, target string) {
	defer node.Close()
	db, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer db.Close()
	var cutting atomic.Bool
	go func() {
		defer db.Close()
		_, _ = io.Copy(filter(func(p []byte) (int, error) {
			if r.cuts.Load() > 0 && bytes.Contains(p, []byte("Balance")) { // only a commit has an account in it
				cutting.Store(true)
			}
			return db.Write(p)
		}), node)
	}()
	_, _ = io.Copy(filter(func(p []byte) (int, error) {
		switch {
		case !cutting.Load():
			return node.Write(p)
		case bytes.HasSuffix(p, []byte("Z\x00\x00\x00\x05I")): // ReadyForQuery, outside a transaction
			r.cuts.Add(-1)
			return 0, io.EOF
		}
		return len(p), nil
	}), db)
}
