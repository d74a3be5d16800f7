package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	demoTopic       = "demo"
	demoSubscribers = 5
)

// A receipt is what one subscriber got.
type receipt struct {
	bytes int64
	sum   []byte
	took  time.Duration
	err   error
}

// demo streams a file through a broker of its own, crashes one subscriber's
// process half-way, and checks what the others received.
func demo(ctx context.Context, path string, out io.Writer) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a directory", path)
	}
	ln, err := xnet.Listen(ctx, "tcp", "127.0.0.1:0", xnet.WithMaxFrame(maxFrame))
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Fprintf(out, "broker on %s, streaming %q to %d subscribers\n", ln.Addr(), path, demoSubscribers)

	err = proc.Run(ctx, func(p *proc.Proc) error {
		if _, err := broker(ln, defaultPatience).Start(p, proc.WithLink()); err != nil {
			return err
		}
		crash := midway(func() error { return crashOne(p, out) })
		return stream(p, ln.Addr().String(), io.MultiReader(io.LimitReader(f, info.Size()/2), crash, f), out)
	}, xtc.WithLogger(slog.New(slog.DiscardHandler))) // crashOne reports the crash
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// midway is an empty stream that calls a function when it is reached.
type midway func() error

func (f midway) Read([]byte) (int, error) { return 0, cmp.Or(f(), io.EOF) }

// crashOne sends a subscriber's process a message that makes it panic.
func crashOne(p *proc.Proc, out io.Writer) error {
	members := topicGroup(p, demoTopic).Members()
	if len(members) == 0 {
		return errors.New("no subscriber is left to crash")
	}
	victim := members[0]
	p.Monitor(victim)
	if err := proc.SendWait(p, victim, proc.Msg{Value: "nonsense"}); err != nil {
		return err
	}
	down, err := proc.RecvAs[proc.Down](p, xtc.Forever)
	if err != nil {
		return err
	}
	crash, ok := errors.AsType[*proc.PanicError](down.Reason)
	if !ok {
		return fmt.Errorf("process %v did not crash but ended with: %w", victim, down.Reason)
	}
	fmt.Fprintf(out, "half-way, process %v panicked: %v\n", victim, crash.Value)
	return nil
}

func stream(ctx context.Context, addr string, r io.Reader, out io.Writer) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	conns := make([]*xnet.Conn, 1+demoSubscribers)
	for i := range conns {
		role := byte(kindSubscribe)
		if i == 0 {
			role = kindPublish
		}
		c, err := connect(ctx, addr, role, demoTopic)
		if err != nil {
			return err
		}
		defer c.Close()
		conns[i] = c
	}

	start := time.Now()
	receipts := make([]receipt, demoSubscribers)
	for i, c := range conns[1:] {
		wg.Go(func() {
			h := sha256.New()
			n, err := consume(ctx, c, h)
			receipts[i] = receipt{n, h.Sum(nil), time.Since(start), err}
		})
	}
	h := sha256.New()
	n, err := publish(ctx, conns[0], io.TeeReader(r, h))
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "published     %s, SHA-256 %x\n", rate(n, time.Since(start)), h.Sum(nil))
	wg.Wait()
	return report(receipts, h.Sum(nil), time.Since(start), out)
}

// report fails unless exactly one subscriber was cut off and the rest got it all.
func report(receipts []receipt, want []byte, took time.Duration, out io.Writer) error {
	var total int64
	cut := 0
	for i, r := range receipts {
		total += r.bytes
		switch {
		case errors.Is(r.err, errCut):
			cut++
			fmt.Fprintf(out, "subscriber %d  cut off after %d bytes\n", i+1, r.bytes)
		case r.err != nil:
			return fmt.Errorf("subscriber %d: %w", i+1, r.err)
		case !bytes.Equal(r.sum, want):
			return fmt.Errorf("subscriber %d: SHA-256 is %x, not %x", i+1, r.sum, want)
		default:
			fmt.Fprintf(out, "subscriber %d  %s, SHA-256 matches\n", i+1, rate(r.bytes, r.took))
		}
	}
	if cut != 1 {
		return fmt.Errorf("one process crashed, but %d subscribers were cut off", cut)
	}
	fmt.Fprintf(out, "delivered     %s\n", rate(total, took))
	return nil
}

func rate(n int64, d time.Duration) string {
	d = max(d, time.Microsecond)
	return fmt.Sprintf("%d bytes in %v (%.0f MiB/s)", n, d.Round(10*time.Microsecond), float64(n)/(1<<20)/d.Seconds())
}
