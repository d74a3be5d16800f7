//go:build unix

package main

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

// A kaka is a server in an OS process of its own.
type kaka struct {
	*exec.Cmd
	t      *testing.T
	ctx    context.Context
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func launch(t *testing.T, dir string) *kaka {
	ctx, cancel := context.WithTimeout(t.Context(), looptest.Patience)
	k := &kaka{t: t, ctx: ctx}
	k.Cmd = exec.CommandContext(ctx, os.Args[0], "-addr", "127.0.0.1:0", "-dir", dir,
		"-partitions", strconv.Itoa(partitions), "-segment", "65536")
	k.Env, k.Stderr = append(os.Environ(), beKaka+"=1", "GORACE=atexit_sleep_ms=0"), &k.stderr
	out, err := k.StdoutPipe()
	ok(t, err)
	ok(t, k.Start())
	k.stdout = bufio.NewReader(out)
	t.Cleanup(func() {
		cancel()
		_ = k.Wait() // if the test has not
	})
	return k
}

func (k *kaka) addr() string {
	k.t.Helper()
	line, _ := k.stdout.ReadString('\n')
	addr, found := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !found {
		k.t.Fatalf("kaka did not start: %v: %s", k.Wait(), &k.stderr)
	}
	return addr
}

// end sends a signal, and checks that nothing else ended the server.
func (k *kaka) end(sig syscall.Signal, want string) {
	k.t.Helper()
	ok(k.t, k.Process.Signal(sig))
	_ = k.Wait() // the state says more
	if got := k.ProcessState.String(); got != want || strings.Contains(k.stderr.String(), "DATA RACE") {
		k.t.Fatalf("got %s, want %s: %s", got, want, &k.stderr)
	}
}

// load runs producers until the server goes, and returns after some acknowledgements.
func (k *kaka) load(book *ledger, rng *rand.Rand) (wait func()) {
	addr, acks := k.addr(), make(chan struct{}, 100)
	var wg sync.WaitGroup
	for range 4 {
		c, rng := dial(k.ctx, k.t, addr), rand.New(rand.NewPCG(rng.Uint64(), 0))
		wg.Go(func() { produceUntilError(k.ctx, book, c, rng, acks) })
	}
	for range 1 + rng.IntN(8) {
		select {
		case <-acks:
		case <-k.ctx.Done():
			k.t.Fatal("no acknowledgement came")
		}
	}
	time.Sleep(time.Duration(rng.IntN(1000)) * time.Microsecond) // into any phase of a commit
	return wg.Wait
}

func produceUntilError(ctx context.Context, book *ledger, c *client.Client, rng *rand.Rand, acks chan<- struct{}) {
	defer c.Close()
	for {
		if _, err := book.produce(ctx, c, rng); err != nil {
			return
		}
		select {
		case acks <- struct{}{}:
		default:
		}
	}
}

var killsFlag = flag.Int("kills", 30, "times to kill the server under load; a fifth of that with -race")

func TestNoAcknowledgedRecordIsLostToSIGKILL(t *testing.T) {
	kills := *killsFlag
	if testenv.Race {
		kills /= 5
	}
	dir, book, rng := t.TempDir(), newLedger(), rand.New(rand.NewPCG(1, 2))
	for i := range kills {
		if i%10 == 0 { // and some more during recovery
			k := launch(t, dir)
			time.Sleep(time.Duration(rng.IntN(8000)) * time.Microsecond)
			k.end(syscall.SIGKILL, "signal: killed")
		}
		k := launch(t, dir)
		wait := k.load(book, rng)
		k.end(syscall.SIGKILL, "signal: killed")
		wait()
	}
	t.Logf("%d records acknowledged over %d kills", len(book.promised), kills)
	k := launch(t, dir)
	ok(t, book.audit(k.ctx, k.addr()))
}

func TestSIGTERMAnswersAllThatItStores(t *testing.T) {
	dir, book := t.TempDir(), newLedger()
	k := launch(t, dir)
	wait := k.load(book, rand.New(rand.NewPCG(3, 4)))
	k.end(syscall.SIGTERM, "exit status 0")
	wait()
	looptest.Equal(t, k.stderr.String(), "")
	acked := len(book.promised)
	k = launch(t, dir)
	ok(t, book.audit(k.ctx, k.addr()))
	looptest.Equal(t, len(book.promised), acked)
}

func TestRefusesToStart(t *testing.T) {
	dir := t.TempDir()
	refused := func(why string) {
		t.Helper()
		k := launch(t, dir)
		_ = k.Wait() // the state says more
		if k.ProcessState.ExitCode() != 1 || !strings.Contains(k.stderr.String(), why) {
			t.Fatalf("got %v: %s\nwant %s", k.ProcessState, &k.stderr, why)
		}
	}
	first := launch(t, dir)
	addr := first.addr()
	refused("another kaka is using " + dir)
	ok(t, run(first.ctx, []string{"produce", "-addr", addr}, strings.NewReader("one\ntwo\n"), new(bytes.Buffer)))
	first.end(syscall.SIGKILL, "signal: killed")

	file := filepath.Join(dir, "0", "00000000000000000000.wal")
	data, err := os.ReadFile(file)
	ok(t, err)
	ok(t, os.WriteFile(file, bytes.Replace(data, []byte("two"), []byte("twx"), 1), 0o600))
	refused(file + " is damaged at offset 39")

	ok(t, os.Remove(file))
	refused(file + " is damaged at offset 0: the file is missing")

	_, err = os.Stat(filepath.Join(dir, "partitions.2")) // the name is part of the format
	ok(t, err)
	last := filepath.Join(dir, "1")
	ok(t, os.RemoveAll(last))
	refused("partition 1 is missing")
	ok(t, os.Mkdir(last, 0o700))
	refused("partition 1 is missing or empty")

	ok(t, os.Mkdir(filepath.Join(dir, "2"), 0o700))
	refused("has a partition 2")
}
