package xnet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestServerUnderChurn(t *testing.T) {
	ln := listen(t, "tcp")
	start(t, Server{Listener: ln, Conn: pumped(echo), MaxConns: 5}, newLoop(t))
	session := func(frames int) error {
		c, err := Dial(t.Context(), "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		defer c.Close()
		for i := range frames {
			err = errors.Join(err, c.SendFrameOwned(t.Context(), xtc.Clone(numbered(i))))
		}
		// The echoes that are still queued when the process exits must arrive.
		err = errors.Join(err, c.CloseWrite(t.Context()))
		for i := 0; err == nil; i++ {
			b, err := c.RecvFrame(t.Context())
			if err == io.EOF && i == frames {
				break
			}
			if err != nil || string(b.Bytes()) != string(numbered(i)) {
				return fmt.Errorf("echo %d of %d is %q: %w", i, frames, b.Bytes(), err)
			}
		}
		return err
	}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 20 {
				if err := session(i * i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

func TestOneConnectionsFaultTouchesNoOther(t *testing.T) {
	faults := []func(*Conn) proc.Spec{
		func(*Conn) proc.Spec { return nil },
		func(*Conn) proc.Spec { panic("in Conn") },
		func(*Conn) proc.Spec { runtime.Goexit(); return nil },
		func(*Conn) proc.Spec { return proc.Func(func(*proc.Proc) error { panic("in the process") }) },
		func(*Conn) proc.Spec { return proc.Func(func(*proc.Proc) error { return nil }) },
		func(*Conn) proc.Spec {
			return proc.Init(func(*proc.Proc) (proc.Body, error) { return nil, io.ErrNoProgress })
		},
	}
	ln, next := listen(t, "tcp"), make(chan func(*Conn) proc.Spec, 1)
	start(t, Server{Listener: ln, MaxConns: 2, Conn: func(c *Conn) proc.Spec { return (<-next)(c) }}, newLoop(t))
	next <- pumped(echo)
	good := dial(t, ln)
	for _, fault := range faults {
		wantEcho(t, good)
		next <- fault
		wantErr(t, recvErr(t.Context(), dial(t, ln)), io.EOF)
	}
	wantEcho(t, good)
}

func TestSlowInitDoesNotHoldUpAcceptOrShutdown(t *testing.T) {
	ln := listen(t, "tcp")
	pid := start(t, Server{Listener: ln, Shutdown: time.Hour, Conn: func(c *Conn) proc.Spec {
		return proc.Init(func(p *proc.Proc) (proc.Body, error) {
			if err := recvErr(p, c); err != nil {
				return nil, err
			}
			_, err := c.Pump(p.Self(), 1)
			return proc.Handler(echo), err
		})
	}}, newLoop(t))
	silent, c := dial(t, ln), dial(t, ln)
	check(t, c.SendFrame(t.Context(), []byte("hello")))
	wantEcho(t, c)
	pid.Stop(nil)
	check(t, pid.Wait(t.Context()))
	wantErr(t, recvErr(t.Context(), silent), io.EOF)
}

func TestMaxConnsAndRestart(t *testing.T) {
	ln, loop := listen(t, "tcp"), newLoop(t)
	s := Server{Listener: ln, Conn: pumped(echo), MaxConns: 1}
	pid := start(t, s, loop)
	first, second, third := dial(t, ln), dial(t, ln), dial(t, ln)
	wantEcho(t, first)
	check(t, second.SendFrame(t.Context(), nil))
	wantErr(t, recvErr(soon(t), second), context.DeadlineExceeded)
	check(t, first.Close())
	wantFrame(t, second, nil)

	pid.Kill()
	check(t, pid.Wait(t.Context()))
	// A kill that comes before the echo's write has returned resets the connection.
	if err := recvErr(t.Context(), second); !isReset(err) {
		wantErr(t, err, io.EOF)
	}
	start(t, s, loop)
	wantEcho(t, third)
}

func TestShutdownStopsThenKills(t *testing.T) {
	for name, tc := range map[string]struct {
		linger   func(ctx context.Context, c *Conn)
		shutdown time.Duration
		kill     bool
		want     error
	}{
		"prompt":        {func(context.Context, *Conn) {}, time.Hour, false, xtc.ErrShutdown},
		"lingering":     {func(ctx context.Context, c *Conn) { _ = recvErr(ctx, c) }, 50 * time.Millisecond, false, xtc.ErrKilled},
		"in Read":       {func(_ context.Context, c *Conn) { _, _ = c.Read(make([]byte, 1)) }, 50 * time.Millisecond, false, xtc.ErrKilled},
		"server killed": {func(ctx context.Context, c *Conn) { _ = recvErr(ctx, c) }, time.Hour, true, xtc.ErrKilled},
	} {
		t.Run(name, func(t *testing.T) {
			var reason atomic.Pointer[error]
			ln := listen(t, "tcp")
			pid := start(t, Server{Listener: ln, Shutdown: tc.shutdown, Conn: func(c *Conn) proc.Spec {
				return proc.Func(func(p *proc.Proc) error {
					p.AtExit(func(err error) { reason.Store(&err) })
					err := c.SendFrame(p, nil)
					<-p.Done()
					tc.linger(context.WithoutCancel(p), c)
					return err
				})
			}}, newLoop(t))
			c := dial(t, ln)
			wantFrame(t, c, nil)
			if pid.Stop(nil); tc.kill {
				pid.Kill()
			}
			check(t, pid.Wait(t.Context()))
			if reason.Load() == nil {
				t.Fatal("the server exited before its connection's process")
			}
			wantErr(t, *reason.Load(), tc.want)
			wantErr(t, recvErr(t.Context(), c), io.EOF)
		})
	}
}

func TestClosingTheListenerEndsTheServer(t *testing.T) {
	ln := listen(t, "unix")
	check(t, proc.Run(t.Context(), func(p *proc.Proc) error {
		if _, _, err := p.StartMonitor(Server{Listener: ln, Conn: pumped(echo)}); err != nil {
			return err
		}
		ln.Close()
		down, err := proc.RecvAs[proc.Down](p, xtc.Forever)
		if !errors.Is(down.Reason, xtc.ErrClosed) {
			t.Errorf("the server ended with %v", down.Reason)
		}
		return err
	}, xtc.WithLogger(slog.New(slog.DiscardHandler))))
}
