package xnet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func allFaults(more ...sim.Option) []sim.Option {
	return append(more, sim.WithLeakCheck(), sim.WithKills(0.01, nil), sim.WithDelays(0.05, time.Millisecond),
		sim.WithNetLatency(2*time.Millisecond), sim.WithNetShortIO(0.2), sim.WithNetResets(0.005),
		sim.WithNetPartitions(0.01, 8*time.Second))
}

// nthPayload returns the payload that comes ith in every stream. The sizes take each
// path of the decoder, and the last overfills the network's buffer.
func nthPayload(i int) []byte {
	return bytes.Repeat([]byte{byte(i + 1)}, []int{5, 0, 300, 1, 9000, 70_000}[i])
}

// A tap counts the bytes that are read from a simulated connection.
type tap struct {
	net.Conn
	read int
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	t.read += n
	return n, err
}

func (t *tap) CloseWrite() error { return t.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// frames returns how many whole frames have been read.
func (t *tap) frames() (n int) {
	for left := t.read; left > 0; n++ {
		if left -= prefixLen + len(nthPayload(n)); left < 0 {
			break
		}
	}
	return n
}

// An echoRun is one seed of pumped clients and an echo server, and its accounts.
type echoRun struct {
	t       *testing.T
	trace   strings.Builder
	open    int // ends whose process has not exited
	dropped int // frames that a pump accepted and nobody handled
	unsure  int // frames that may have been, but were still in a Conn that was closed
	echoed  int // clients that got every frame back
}

// A pumpedEnd is one process's end of a connection.
type pumpedEnd struct {
	*echoRun
	c               *Conn
	handled, closed int
}

func (r *echoRun) pump(p *proc.Proc, c *Conn) (*pumpedEnd, error) {
	in, e := &tap{Conn: c.nc}, &pumpedEnd{echoRun: r, c: c}
	c.nc, c.io = in, transport.New(in, transport.Config{Pacer: (*pacer)(c)})
	stop, err := c.Pump(p.Self(), 1+sim.Rand(p).IntN(4))
	if err != nil {
		return nil, err
	}
	r.open++
	p.AtExit(func(reason error) {
		stop()
		// What was read and never accepted is still there for the next reader.
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		accepted := -1
		b, err := c.RecvFrame(ctx)
		for i := 0; err == nil && accepted < 0; i++ {
			if bytes.Equal(b.Bytes(), nthPayload(i)) {
				accepted = i
			}
		}
		b.Release()
		switch {
		case errors.Is(err, xtc.ErrClosed):
			accepted = e.handled
			r.unsure += in.frames() - e.handled
		case err != nil:
			accepted = in.frames()
		}
		// A second owner of a Buf panics, and the leak check finds one that has none.
		_, panicked := errors.AsType[*proc.PanicError](reason)
		if panicked || accepted < e.handled || e.closed > 1 || reason == nil && e.closed != 1 {
			r.t.Errorf("accepted %d, handled %d, %d Closed, exit %v", accepted, e.handled, e.closed, reason)
		}
		r.dropped += accepted - e.handled
		r.open--
	})
	return e, nil
}

// take checks a pump's message, and reports whether it is a frame.
func (e *pumpedEnd) take(p *proc.Proc, m proc.Msg) bool {
	closed, isClosed := m.Value.(Closed)
	fmt.Fprintln(&e.trace, time.Now().UnixNano(), p.Self(), m.Len(), closed.Err)
	if isClosed {
		e.closed++
		return false
	}
	if e.closed > 0 || !bytes.Equal(m.Bytes(), nthPayload(e.handled)) {
		e.t.Errorf("frame %d is wrong: %d bytes, after %d Closed", e.handled, m.Len(), e.closed)
	}
	e.handled++
	return true
}

// afterClosed is how long a process stays, to see whatever wrongly follows Closed.
const afterClosed = 10 * time.Millisecond

func (r *echoRun) serve(c *Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		e, err := r.pump(p, c)
		return proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			switch {
			case m.Value == proc.ErrDone: //nolint:errorlint // the timer's value
				return proc.ErrDone
			case e.take(p, m):
				return c.SendFrameOwned(p, m.Buf)
			}
			p.After(afterClosed, proc.ErrDone)
			return nil
		}), err
	})
}

func (r *echoRun) client(p *proc.Proc, to net.Addr) error {
	c, err := Dial(p, to.Network(), to.String())
	if err != nil {
		return err
	}
	p.AtExit(func(error) { _ = c.Close() })
	e, err := r.pump(p, c)
	if err != nil {
		return err
	}
	rnd := sim.Rand(p)
	count := 1 + rnd.IntN(6)
	for i := 0; i < count && err == nil; i++ {
		b := xtc.Clone(nthPayload(i))
		if rnd.IntN(2) == 0 {
			err = c.SendFrame(p, b.Bytes())
		} else {
			err = c.SendFrameOwned(p, b)
		}
		b.Release()
	}
	_ = c.CloseWrite(p) // the pump reports a failure too
	for e.closed == 0 {
		m, err := p.Recv()
		if err != nil {
			return err
		}
		e.take(p, m)
		m.Release()
	}
	if e.handled == count {
		r.echoed++
	}
	if m, err := p.RecvTimeout(afterClosed); err == nil {
		e.take(p, m)
		m.Release()
	}
	return nil
}

const echoClients = 2

func (r *echoRun) root(p *proc.Proc) error {
	where := [][2]string{{"tcp", ""}, {"unix", "/run/echo"}}[sim.Rand(p).IntN(2)]
	ln, err := Listen(p, where[0], where[1])
	if err != nil {
		return err
	}
	spec := Server{Listener: ln, Conn: r.serve, MaxConns: sim.Rand(p).IntN(3)}
	server, _, err := p.StartMonitor(spec)
	for i := 0; i < echoClients && err == nil; i++ {
		_, _, err = p.StartMonitor(proc.Func(func(p *proc.Proc) error { return r.client(p, ln.Addr()) }))
	}
	for left := echoClients; left > 0 && err == nil; {
		if down := sim.Expect[proc.Down](r.t, p, time.Hour); down.PID == server {
			server, _, err = p.StartMonitor(spec)
		} else {
			left--
		}
	}
	sim.Calm(p)
	server.Stop(xtc.ErrShutdown)
	err = errors.Join(err, p.Sleep(time.Hour), ln.Close())
	if n := int(p.Loop().Stats().Dropped); r.open > 0 || n < r.dropped || n > r.dropped+r.unsure {
		r.t.Errorf("%d ends are open; %d frames count as dropped, want %d or up to %d more", r.open, n, r.dropped, r.unsure)
	}
	return err
}

// XTC_SIM_SEEDS=100000 widens the search.
func TestSimPumpsUnderFaults(t *testing.T) {
	seeds := 300
	if testenv.Race {
		seeds = 100
	}
	var runs, echoed, dropped, exact int
	sim.Test(t, func(p *proc.Proc) error {
		r := &echoRun{t: t}
		err := r.root(p)
		runs, echoed, dropped = runs+1, echoed+r.echoed, dropped+r.dropped
		if r.unsure == 0 {
			exact++
		}
		return err
	}, allFaults(sim.WithSeeds(seeds))...)
	t.Logf("%d runs, %d with an exact count; %d clients were served in full, %d frames dropped", runs, exact, echoed, dropped)
	if runs >= 100 && (echoed == 0 || echoed == runs*echoClients || dropped == 0 || exact < runs/2) {
		t.Error("the faults are too few or too many to prove anything")
	}
}

func TestSimLosesNothingWithoutResetsAndKills(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		r := &echoRun{t: t}
		if err := r.root(p); err != nil || r.echoed == echoClients {
			return err
		}
		return fmt.Errorf("%d clients were served in full", r.echoed)
	}, append(allFaults(sim.WithSeeds(30)), sim.WithKills(0, nil), sim.WithNetResets(0), sim.WithNetPartitions(0.01, 100*time.Millisecond))...)
}

func TestSimOneSeedGivesOneTrace(t *testing.T) {
	seen := map[string]bool{}
	const seeds = 15
	for seed := range uint64(seeds) {
		var first string
		for i := range 3 {
			r := &echoRun{t: t}
			// Failing on purpose yields the last events too.
			f, _ := errors.AsType[*sim.Failure](sim.Check(t, func(p *proc.Proc) error {
				return errors.Join(r.root(p), errors.New("the end"))
			}, allFaults(sim.WithSeed(seed))...))
			trace := r.trace.String() + strings.Join(f.Events, "\n")
			if i == 0 {
				first, seen[trace] = trace, true
			} else if trace != first {
				t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, first, trace)
			}
		}
	}
	if len(seen) != seeds {
		t.Errorf("%d seeds gave %d traces", seeds, len(seen))
	}
}

// The search found this one: such a process could exit as if all were well.
func TestSimAbandonedSetUpExitsAsKilled(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		ctx, cancel := context.WithCancel(p)
		defer cancel()
		var reason error
		_, err := proc.Init(func(p *proc.Proc) (proc.Body, error) {
			p.AtExit(func(r error) { reason = r })
			cancel()
			return proc.Handler(echo), p.Sleep(time.Microsecond)
		}).Start(ctx)
		if err != nil && !errors.Is(reason, xtc.ErrKilled) {
			return errors.Join(errors.New("not killed"), reason)
		}
		return nil
	}, sim.WithDelays(0.3, time.Millisecond))
}
