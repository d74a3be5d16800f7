package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestGoldenConversation(t *testing.T) {
	dir := t.TempDir()
	segment, err := os.ReadFile("../wal/testdata/v1.wal")
	ok(t, err)
	ok(t, os.Mkdir(filepath.Join(dir, "0"), 0o700))
	ok(t, os.WriteFile(filepath.Join(dir, "0", "00000000000000000000.wal"), segment, 0o600))
	script, err := os.ReadFile("testdata/v1.txt")
	ok(t, err)
	looptest.Run(t, func(p *proc.Proc) {
		c, err := xnet.Dial(p, "tcp", startServer(t, p, server.Config{Dir: dir, Partitions: 1}))
		ok(t, err)
		defer c.Close()
		ok(t, c.SetDeadline(time.Now().Add(looptest.Patience)))
		replies := 0
		for line := range strings.Lines(string(script)) {
			way, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			switch way {
			case ">":
				_, err = io.Copy(c, hex.NewDecoder(strings.NewReader(text)))
				ok(t, err)
			case "<":
				got := make([]byte, len(text)/2)
				_, err = io.ReadFull(c, got)
				ok(t, err)
				looptest.Equal(t, hex.EncodeToString(got), text)
				replies++
			}
		}
		looptest.Equal(t, replies, 4)
	})
}

func TestCommands(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		addr := startServer(t, p, server.Config{Dir: t.TempDir()})
		kaka := func(in, command string, args ...string) (string, error) {
			var out bytes.Buffer
			err := run(p, append([]string{command, "-addr", addr}, args...), strings.NewReader(in), &out)
			return out.String(), err
		}
		want := func(want, in, command string, args ...string) {
			t.Helper()
			got, err := kaka(in, command, args...)
			if ok(t, err); got != want {
				t.Fatalf("got %.80q, want %.80q", got, want)
			}
		}
		want("", "", "fetch")
		want("records stored: 0\n", "", "produce")
		want("records stored: 4, the last at index 3\n", "\ufeffa\r\n\n\xff\x00\nno newline", "produce")
		want("\ufeffa\r\n\n\xff\x00\nno newline\n", "", "fetch")
		want("no newline\n", "", "fetch", "-from", "3")

		longest := strings.Repeat("x", wal.MaxRecord) + "\n"
		big := longest + strings.Repeat("\n", 3*batchLines) + longest
		want("records stored: 49154, the last at index 49153\n", big, "produce", "-partition", "3")
		want(big, "", "fetch", "-partition", "3")
		_, err := kaka("kept\nx"+longest, "produce")
		looptest.Equal(t, err.Error(), "line 2 is longer than 1048576 bytes; those before it are stored")
		broken := io.MultiReader(strings.NewReader("half a li"), iotest.ErrReader(io.ErrClosedPipe))
		is(t, run(p, []string{"produce", "-addr", addr}, broken, nil), io.ErrClosedPipe)
		want("kept\n", "", "fetch", "-from", "4")

		_, err = kaka("", "fetch", "-from", "6")
		is(t, err, xtc.ErrInvalid)
		_, err = kaka("x", "produce", "-partition", "4")
		is(t, err, xtc.ErrInvalid)
		for _, args := range [][]string{nil, {"consume"}, {"fetch", "-partition", "65536"}, {"produce", "a", "b"}} {
			is(t, run(p, args, nil, nil), errUsage)
		}
		is(t, run(p, []string{"-addr", "127.0.0.1:0", "-dir", t.TempDir(), "-partitions", "257"}, nil, nil), xtc.ErrInvalid)
	})
}

func TestBadRequestsHarmNothing(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		addr := startServer(t, p, server.Config{Dir: t.TempDir(), Partitions: 1})
		raw, err := xnet.Dial(p, "tcp", addr)
		ok(t, err)
		defer raw.Close()
		ok(t, raw.SetDeadline(time.Now().Add(looptest.Patience)))
		for _, bad := range []string{"", "\x01P", "\x01?\x00\x00", "\x01F\x00\x00short", "\x01P\x00\x00", "\x01P\x00\x00not a batch"} {
			ok(t, raw.SendFrame(p, []byte(bad)))
			reply, err := raw.RecvFrame(p)
			ok(t, err)
			looptest.Equal(t, string(reply.Bytes()[:2]), "\x01\x02")
			reply.Release()
		}
		_, err = raw.Write([]byte("GET ")) // as a length, far over the limit
		ok(t, err)
		_, err = raw.RecvFrame(p)
		is(t, err, io.EOF)

		c := dial(p, t, addr)
		defer c.Close()
		_, err = c.Produce(p, 0, make([]byte, wal.MaxRecord+1))
		is(t, err, xtc.ErrTooLarge)
		index, err := c.Produce(p, 0, []byte("good"))
		ok(t, err)
		looptest.Equal(t, index, 0)
	})
}

func TestClientFindsDamageThatCameLater(t *testing.T) {
	dir := t.TempDir()
	looptest.Run(t, func(p *proc.Proc) {
		c := dial(p, t, startServer(t, p, server.Config{Dir: dir, Partitions: 1}))
		defer c.Close()
		_, err := c.Produce(p, 0, []byte("one"), []byte("two"))
		ok(t, err)
		f, err := os.OpenFile(filepath.Join(dir, "0", "00000000000000000000.wal"), os.O_WRONLY, 0)
		ok(t, err)
		_, err = f.WriteAt([]byte("?"), 48)
		ok(t, errors.Join(err, f.Close()))
		if _, _, err = c.Fetch(p, 0, 0); err == nil || !strings.Contains(err.Error(), "record 1 of partition 0 is damaged") {
			t.Fatalf("got %v", err)
		}
		ok(t, os.Truncate(f.Name(), 30))
		_, _, err = c.Fetch(p, 0, 0)
		is(t, err, io.EOF)
		looptest.Equal(t, strings.Contains(strings.Join(looptest.Log(p.Loop()), ""), "cannot read a segment"), true)
	})
}

func TestEveryNamedProcessMayBeKilled(t *testing.T) {
	looptest.Run(t, func(p *proc.Proc) {
		ctx, cancel := context.WithTimeout(p, looptest.Patience)
		defer cancel()
		addr := startServer(t, p, server.Config{Dir: t.TempDir(), Partitions: 1})
		for i, name := range []string{"kaka.partition.0", "kaka.listener", "kaka.lock"} {
			pid, found := proc.Whereis(p.Loop(), name)
			looptest.Equal(t, found, true)
			pid.Kill()
			ok(t, pid.Wait(ctx))
			c := dial(ctx, t, addr)
			index, err := c.Produce(ctx, 0, []byte(name))
			ok(t, errors.Join(err, c.Close()))
			looptest.Equal(t, index, uint64(i))
		}
	})
}
