package xnet

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

// lendingPair returns connections that go on lending although loopback copies.
// That copy is made on delivery, so a Buf that is reused too soon does show.
func lendingPair(t *testing.T, network string, tune func(*zeroCopyConfig)) (a, b *Conn) {
	if ln, err := net.Listen(network, "[::1]:0"); err == nil {
		ln.Close()
	} else if network == "tcp6" {
		t.Skip("no IPv6 on loopback:", err)
	}
	a, b = pair(t, network, WithZeroCopy(0), func(c *config) {
		lendOnLoopback(c)
		if tune != nil {
			tune(c.zeroCopy)
		}
	})
	if err := a.ZeroCopy().Fallback; err != nil {
		testenv.Missing(t, "MSG_ZEROCOPY: "+err.Error())
	}
	return a, b
}

func wantNoneHeld(t *testing.T, c *Conn) {
	t.Helper()
	eventually(t, "every Buf's release", func() bool { return c.ZeroCopy().Held == 0 })
}

const loanSize = defaultZeroCopyThreshold

// stall sends frames to a peer that does not read until some are stuck in the
// kernel, and returns how many.
func stall(t *testing.T, a, b *Conn) int {
	const frames = 4
	check(t, b.nc.(*net.TCPConn).SetReadBuffer(loanSize/2))
	check(t, a.nc.(*net.TCPConn).SetWriteBuffer(1<<20))
	for i := range frames {
		check(t, a.SendFrameOwned(t.Context(), xtc.Clone(noise(loanSize+i))))
	}
	check(t, a.Flush(t.Context()))
	if s := a.ZeroCopy(); s.Held == 0 {
		if s.Refused > 0 {
			testenv.Missing(t, "more locked memory")
		}
		t.Fatalf("nothing is held: %+v", s)
	}
	return frames
}

func TestLendKeepsTheBytes(t *testing.T) {
	for _, network := range []string{"tcp4", "tcp6"} {
		t.Run(network, func(t *testing.T) {
			a, b := lendingPair(t, network, nil)
			r := rand.New(rand.NewPCG(1, 2))
			source := noise(4 << 20)
			payloads, large := [][]byte{source, source[:loanSize], source[:loanSize-1]}, len(source)+loanSize
			for range 200 {
				n := r.IntN([]int{9, 999, 3 * loanSize}[r.IntN(3)])
				payloads = append(payloads, source[r.IntN(999):][:n])
				if n >= loanSize {
					large += n
				}
			}
			for _, ends := range [][2]*Conn{{a, b}, {b, a}} {
				from, to := ends[0], ends[1]
				sent := async(func() (err error) {
					for _, p := range payloads {
						err = errors.Join(err, from.SendFrameOwned(t.Context(), xtc.Clone(p)))
					}
					return errors.Join(err, from.Flush(t.Context()))
				})
				for _, p := range payloads {
					wantFrame(t, to, p)
				}
				check(t, <-sent)
				wantNoneHeld(t, from)
				s := from.ZeroCopy()
				if s.Fallback != nil || s.Sent+s.Refused != uint64(large) || (s.Copied == 0) != (s.Sent == 0) {
					t.Fatalf("%+v, want %d bytes offered", s, large)
				}
				if s.Sent == 0 {
					testenv.Missing(t, "more locked memory: nothing was lent")
				}
				if os.Getenv(memlockEnv) != "" && s.Refused == 0 {
					t.Fatalf("%+v, want some lent and some refused", s)
				}
			}
		})
	}
}

// Tiny loans make the most completions, which would use up option memory.
func TestLendManySends(t *testing.T) {
	a, b := lendingPair(t, "tcp", func(z *zeroCopyConfig) { z.threshold = 1 })
	for i := range 2000 {
		check(t, a.SendFrameOwned(t.Context(), xtc.Clone(noise(i%300))))
	}
	for i := range 2000 {
		wantFrame(t, b, noise(i%300))
	}
	check(t, a.Flush(t.Context()))
	wantNoneHeld(t, a)
}

func TestLendIsBounded(t *testing.T) {
	a, b := lendingPair(t, "tcp", func(z *zeroCopyConfig) { z.MaxHeld = 1 })
	frames := stall(t, a, b)
	if s := a.ZeroCopy(); s.Held >= 2*loanSize || s.Fallback != nil {
		t.Fatalf("%+v, want one Buf held", s)
	}
	for i := range frames {
		wantFrame(t, b, noise(loanSize+i))
	}
	wantNoneHeld(t, a)
}

// lendersOpen counts descriptors of the kinds that lending opens.
func lendersOpen(t *testing.T) (n int) {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	for _, e := range entries {
		if to, _ := os.Readlink("/proc/self/fd/" + e.Name()); strings.HasPrefix(to, "socket:") || strings.Contains(to, "eventpoll") {
			n++
		}
	}
	return n
}

func TestLendPastClose(t *testing.T) {
	for name, then := range map[string]func(t *testing.T, b *Conn, frames int){
		"peer reads": func(t *testing.T, b *Conn, frames int) {
			for range 4 * frames { // would overwrite a Buf that was back in the pool
				scribble := xtc.Alloc(loanSize + 1)
				clear(scribble.Bytes())
				defer scribble.Release()
			}
			for i := range frames {
				wantFrame(t, b, noise(loanSize+i))
			}
			wantErr(t, recvErr(t.Context(), b), io.EOF)
		},
		"peer vanishes": func(t *testing.T, b *Conn, _ int) { check(t, b.Close()) },
		"peer stalls":   nil,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := lendingPair(t, "tcp", func(z *zeroCopyConfig) {
				if then == nil {
					z.Linger = time.Millisecond
				}
			})
			if then == nil {
				a.cfg.closeTimeout = time.Millisecond
			}
			before := lendersOpen(t)
			frames := stall(t, a, b)
			check(t, a.Close())
			wantErr(t, a.ZeroCopy().Fallback, xtc.ErrClosed)
			if then != nil {
				if a.ZeroCopy().Held == 0 {
					t.Fatal("Close released Bufs that the kernel still uses")
				}
				then(t, b, frames)
			}
			wantNoneHeld(t, a)
			b.Close()
			eventually(t, "every descriptor to close", func() bool { return lendersOpen(t) <= before-2 })
		})
	}
}

// upset has completions arrive while a is neither readable nor writable, which
// makes Go's poller fail a wait for input. Whether that poller or the reaper
// sees a completion first is a race, so there are many.
func upset(t *testing.T, a, b *Conn) {
	check(t, a.nc.(*net.TCPConn).SetWriteBuffer(loanSize))
	payload := noise(loanSize)
	const frames = 12
	for range frames {
		check(t, a.SendFrameOwned(t.Context(), xtc.Clone(payload)))
	}
	for range frames {
		time.Sleep(time.Millisecond) // lets a's send buffer fill
		wantFrame(t, b, payload)
	}
}

func TestLendLeavesReadersAlone(t *testing.T) {
	parked := func(t *testing.T, ctx context.Context, a *Conn) <-chan error {
		done := async(func() error { return recvErr(ctx, a) })
		eventually(t, "the reader", a.is(func() bool { return a.reading }))
		return done
	}
	for name, test := range map[string]func(t *testing.T, a, b *Conn){
		"frame": func(t *testing.T, a, b *Conn) {
			done := parked(t, t.Context(), a)
			upset(t, a, b)
			check(t, b.SendFrame(t.Context(), nil))
			check(t, <-done)
		},
		"context": func(t *testing.T, a, b *Conn) {
			ctx, cancel := context.WithCancel(t.Context())
			done := parked(t, ctx, a)
			upset(t, a, b)
			cancel()
			wantErr(t, <-done, context.Canceled)
			check(t, b.SendFrame(t.Context(), nil))
			wantFrame(t, a, nil)
		},
		"deadline": func(t *testing.T, a, b *Conn) {
			done := parked(t, t.Context(), a)
			upset(t, a, b)
			check(t, a.SetReadDeadline(time.Now().Add(time.Millisecond)))
			wantErr(t, <-done, os.ErrDeadlineExceeded)
		},
		"close": func(t *testing.T, a, b *Conn) {
			done := parked(t, t.Context(), a)
			upset(t, a, b)
			check(t, a.Close())
			wantErr(t, <-done, xtc.ErrClosed)
		},
		"pump": func(t *testing.T, a, b *Conn) {
			in := newInbox(t)
			_, err := a.Pump(in.pid, 1)
			check(t, err)
			upset(t, a, b)
			check(t, b.SendFrame(t.Context(), []byte("x")))
			in.wantFrame(t, a, []byte("x"))
			check(t, b.Close())
			in.wantClosed(t, a, io.EOF)
		},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := lendingPair(t, "tcp", nil)
			test(t, a, b)
		})
	}
}

const memlockEnv = "XNET_TEST_SMALL_MEMLOCK"

// Locked memory is counted for each user, so root gives a test one that no other program has.
const firstOwnUser = 2_000_000_000

// Root may lock any amount of memory, and so never sees ENOBUFS.
func TestZeroCopyUnprivileged(t *testing.T) {
	if os.Getenv(memlockEnv) != "" {
		var limit unix.Rlimit
		check(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
		limit.Cur = min(limit.Max, 512<<10)
		check(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit))
		if nobody := 65534; os.Geteuid() == 0 && syscall.Setuid(firstOwnUser+os.Getpid()) != nil {
			if err := syscall.Setuid(nobody); err != nil {
				testenv.Missing(t, "to give up root: "+err.Error())
			}
		}
		t.Run("bytes", TestLendKeepsTheBytes)
		t.Run("many", TestLendManySends)
		t.Run("bounded", TestLendIsBounded)
		t.Run("close", TestLendPastClose)
		t.Run("readers", TestLendLeavesReadersAlone)
		t.Run("fallback", TestZeroCopyFallsBack)
		return
	}
	self, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), self, "-test.v", "-test.timeout=1m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), memlockEnv+"=1", "TMPDIR=/tmp", "GORACE=atexit_sleep_ms=0")
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	check(t, err)
}
