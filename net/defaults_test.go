package xnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

// A simServer is a Server in virtual time, which notes why each connection ended.
type simServer struct {
	t     *testing.T
	p     *proc.Proc
	ln    *Listener
	pid   proc.PID
	ended []error
}

// withSimServer runs f beside s, which echoes unless it has a Conn function.
func withSimServer(t *testing.T, s Server, opts []Option, f func(s *simServer), more ...sim.Option) {
	t.Helper()
	sim.Test(t, func(p *proc.Proc) error {
		ln, err := Listen(p, "tcp", "", opts...)
		check(t, err)
		defer ln.Close()
		run, s := &simServer{t: t, p: p, ln: ln}, s
		if s.Listener = ln; s.Conn == nil {
			s.Conn = pumped(run.echo)
		}
		run.pid = lt.Start(t, p, s)
		f(run)
		return nil
	}, append([]sim.Option{sim.WithSeeds(3), sim.WithLeakCheck()}, more...)...)
}

func (s *simServer) echo(p *proc.Proc, m proc.Msg) (err error) {
	defer m.Release()
	if closed, ok := m.Value.(Closed); ok {
		err = closed.Err
	} else if err = echo(p, m); err == nil {
		return nil
	}
	s.ended = append(s.ended, err)
	return proc.ErrDone
}

func (s *simServer) dial() *Conn {
	c, err := Dial(s.p, "tcp", s.ln.Addr().String())
	check(s.t, err)
	s.p.AtExit(func(error) { _ = c.abort(errClosed) })
	return c
}

func (s *simServer) sleep(d time.Duration) { check(s.t, s.p.Sleep(d)) }

func (s *simServer) wantFrame(c *Conn, want []byte) {
	s.t.Helper()
	b, err := c.RecvFrame(s.p)
	check(s.t, err)
	defer b.Release()
	lt.Equal(s.t, bytes.Equal(b.Bytes(), want), true)
}

func (s *simServer) wantEcho(c *Conn, payload []byte) {
	s.t.Helper()
	check(s.t, c.SendFrame(s.p, payload))
	s.wantFrame(c, payload)
}

// sip reads n bytes, a piece at a time with a pause before each.
func sip(r io.Reader, n, piece int, pause func()) ([]byte, error) {
	got := make([]byte, n)
	for at := 0; at < n; at += piece {
		pause()
		if _, err := io.ReadFull(r, got[at:min(at+piece, n)]); err != nil {
			return nil, err
		}
	}
	return got, nil
}

func TestSimStalledPeersEndByDefault(t *testing.T) {
	large := wire(noise(200_000))
	for name, test := range map[string]struct {
		sends []byte
		limit limit
		off   Option
	}{
		"in a prefix":      {large[:2], stallLimit, WithReadTimeout(xtc.Forever)},
		"in a small frame": {wire(noise(100))[:50], stallLimit, WithReadTimeout(xtc.Forever)},
		"in a large frame": {large[:100_000], stallLimit, WithReadTimeout(xtc.Forever)},
		"not reading":      {bytes.Repeat(large, 8), writeLimit, WithWriteTimeout(xtc.Forever)},
	} {
		t.Run(name, func(t *testing.T) {
			withSimServer(t, Server{}, nil, func(s *simServer) {
				put(t, s.dial(), test.sends)
				s.sleep(defaultStall - time.Millisecond)
				lt.Equal(t, len(s.ended), 0)
				s.sleep(2 * time.Millisecond)
				lt.Equal(t, len(s.ended), 1)
				wantLimit(t, s.ended[0], test.limit)
			})
			withSimServer(t, Server{}, []Option{test.off}, func(s *simServer) {
				put(t, s.dial(), test.sends)
				s.sleep(24 * time.Hour)
				lt.Equal(t, len(s.ended), 0)
			})
		})
	}
}

func TestSimQuietAndSlowPeersStay(t *testing.T) {
	withSimServer(t, Server{}, nil, func(s *simServer) {
		mute, quiet, slow := s.dial(), s.dial(), s.dial()
		s.wantEcho(quiet, noise(100_000))
		for _, b := range wire([]byte("slow")) {
			s.sleep(defaultStall - time.Second)
			put(t, slow, []byte{b})
		}
		s.wantFrame(slow, []byte("slow"))

		want := wire(noise(200_000))
		put(t, slow, want)
		got, err := sip(slow, len(want), 2000, func() { s.sleep(defaultStall - time.Second) })
		check(t, err)
		lt.Equal(t, bytes.Equal(got, want), true)
		s.wantEcho(mute, nil)
		s.wantEcho(quiet, nil)
	})
}

func TestOnlyAcceptedConnectionsHaveDefaultLimits(t *testing.T) {
	a, b := pair(t, "tcp")
	lt.Equal(t, a.cfg.limits, limits{})
	lt.Equal(t, b.cfg.limits, limits{stallLimit: defaultStall, writeLimit: defaultStall})
	start(t, pumped(echo)(b), newLoop(t))
	wantEcho(t, a)
	if poll.Supported && b.timeouts.Load() != nil { // elsewhere every write may wait
		t.Error("a connection that never had to wait pays for a watchdog")
	}
}

// A stream with no socket under it shows progress only as each Write returns.
func TestSlowReaderOfAWrappedStreamStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		c, want := Wrap(near, WithWriteTimeout(time.Minute)), noise(200_000)
		sent := async(func() error { return errors.Join(c.SendFrame(t.Context(), want), c.SendFrame(t.Context(), want)) })
		_, err := sip(far, len(wire(want)), 300, func() { time.Sleep(time.Second) })
		check(t, err)
		wantLimit(t, <-sent, writeLimit)
	})
}

// Linux does not wake a writer until its peer has taken a third of the send buffer.
func TestSlowReaderOfASocketStays(t *testing.T) {
	if !poll.Supported {
		t.Skip("only Linux shows a socket's backlog")
	}
	t.Parallel()
	const limit = 600 * time.Millisecond
	a, b := pair(t, "tcp", WithWriteTimeout(limit))
	sent := async(func() error { return b.SendFrame(t.Context(), make([]byte, overflow)) })
	_, err := sip(a.nc, 1<<20, 8<<10, func() { time.Sleep(limit / 60) }) // for over two limits
	check(t, err)
	select {
	case err := <-sent:
		t.Fatal(err)
	default:
	}
	wantLimit(t, <-sent, writeLimit)
	if _, err := io.Copy(io.Discard, a); err == nil {
		t.Error("the cut stream ended cleanly")
	}
}

// Only outside Linux is a socket's write cut into steps; make test-portable runs that here.
func TestPacedVectoredWrite(t *testing.T) {
	a, b := pair(t, "tcp")
	b.watchdog().paced = true
	want := noise(5*pacedWrite + 7)
	sent := async(func() error {
		return b.SendFramev(t.Context(), want[:pacedWrite-prefixLen], want[pacedWrite-prefixLen:][:9], want[pacedWrite+5:])
	})
	wantFrame(t, a, want)
	check(t, <-sent)
}

func TestSimSilentConnectionGivesWay(t *testing.T) {
	withSimServer(t, Server{MaxConns: 3}, nil, func(s *simServer) {
		quiet, first, second := s.dial(), s.dial(), s.dial()
		s.wantEcho(quiet, nil)
		s.sleep(time.Hour)
		lt.Equal(t, len(s.ended), 0) // nobody needs the room yet
		for i, silent := range []*Conn{first, second} {
			s.wantEcho(s.dial(), nil)
			wantErr(t, recvErr(s.p, silent), io.EOF)
			lt.Equal(t, len(s.ended), i+1)
			wantErr(t, s.ended[i], xtc.ErrLimit, xtc.ErrClosed)
		}
		late := s.dial()
		check(t, late.SendFrame(s.p, nil))
		s.sleep(time.Hour)
		lt.Equal(t, len(s.ended), 2) // all the others have spoken
		check(t, quiet.Close())
		s.wantFrame(late, nil)
	})
}

func TestSimWhoDoesNotGiveWay(t *testing.T) {
	sleeper := func(greeting []byte) func(*Conn) proc.Spec {
		return func(c *Conn) proc.Spec {
			return proc.Func(func(p *proc.Proc) error {
				if greeting != nil {
					check(t, c.SendFrame(p, greeting))
				}
				<-p.Done()
				return nil
			})
		}
	}
	for name, test := range map[string]struct {
		greeting, sends []byte
		opts            []Option
		givesWay        bool
	}{
		"silent and unread": {givesWay: true},
		"spoken to":         {greeting: []byte("hello")},
		"not yet heard":     {sends: []byte{0}},
		"Forever":           {opts: []Option{WithIdleTimeout(xtc.Forever)}},
	} {
		t.Run(name, func(t *testing.T) {
			var served int
			count := func(c *Conn) proc.Spec { served++; return sleeper(test.greeting)(c) }
			withSimServer(t, Server{MaxConns: 1, Conn: count}, test.opts, func(s *simServer) {
				served = 0
				put(t, s.dial(), test.sends)
				s.dial()
				s.sleep(firstByteTime - time.Millisecond)
				lt.Equal(t, served, 1)
				s.sleep(time.Hour)
				lt.Equal(t, served == 2, test.givesWay)
			})
		})
	}
}

// A full server accepts a client for a silent connection's place, and then that one speaks.
func TestSimWaitingClientSurvivesARestart(t *testing.T) {
	withSimServer(t, Server{MaxConns: 1}, nil, func(s *simServer) {
		first := s.dial()
		s.sleep(time.Minute)
		s.wantEcho(first, nil)
		second := s.dial()
		s.sleep(time.Minute)
		s.pid.Stop(nil)
		check(t, s.pid.Wait(s.p))
		lt.Start(t, s.p, Server{Listener: s.ln, Conn: pumped(echo)})
		s.wantEcho(second, nil)
	})
}

func TestReceivedCountsAnUnfinishedFrame(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b *Conn) {
		stream := wire(noise(100_000))
		pumpTo(t, b, newInbox(t), 1)
		for _, span := range [][2]int{{0, 2}, {2, 50_000}, {50_000, len(stream)}} {
			put(t, a, stream[span[0]:span[1]])
			eventually(t, "the count", func() bool { return b.Received() == uint64(span[1]) })
		}
	})
}
