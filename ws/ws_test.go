package ws_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	xhttp "github.com/goxtc/goxtc/http"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/ws"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a server in a bubble. It listens on pipes, which buffer nothing.
type rig struct {
	*testing.T
	p      *proc.Proc
	server proc.PID
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
	exits  chan error // the reasons of the connections' processes
}

func (r *rig) Addr() net.Addr { return new(net.TCPAddr) }
func (r *rig) Close() error   { r.once.Do(func() { close(r.closed) }); return nil }

func (r *rig) Accept() (net.Conn, error) {
	select {
	case c := <-r.conns:
		return c, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func serve(t *testing.T, h ws.Handler, body func(*ws.Conn, *proc.Proc) error, test func(r *rig)) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := &rig{T: t, p: p, conns: make(chan net.Conn), closed: make(chan struct{}), exits: make(chan error, 10)}
		if body != nil {
			h.Conn = func(c *ws.Conn) proc.Spec {
				return proc.Func(func(p *proc.Proc) error {
					p.AtExit(func(reason error) { r.exits <- reason })
					return body(c, p)
				})
			}
		}
		r.server = lt.Start(t, p, xhttp.Server{Handler: h, Listen: func(context.Context) (net.Listener, error) { return r, nil }})
		test(r)
	})
}

func (r *rig) dialFrom(origin string) (*websocket.Conn, error) {
	client := &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		here, there := net.Pipe()
		r.Cleanup(func() { here.Close() })
		r.conns <- there
		return here, nil
	}}}
	c, _, err := websocket.Dial(r.p, "ws://site.test", &websocket.DialOptions{HTTPClient: client, HTTPHeader: http.Header{"Origin": {origin}}})
	return c, err
}

func (r *rig) dial() *websocket.Conn {
	c, err := r.dialFrom("http://site.test")
	lt.OK(r, err)
	c.SetReadLimit(-1)
	r.Cleanup(func() { _ = c.CloseNow() })
	return c
}

// readAll returns the messages up to the connection's end, and its status.
func (r *rig) readAll(c *websocket.Conn) (all []string, status websocket.StatusCode) {
	for {
		_, data, err := c.Read(r.p)
		if err != nil {
			return all, websocket.CloseStatus(err)
		}
		all = append(all, string(data))
	}
}

func echo(c *ws.Conn, p *proc.Proc) error {
	for {
		m, err := p.Recv()
		if err == nil {
			err = c.Send(m.Value.(ws.Type), m.Bytes())
		}
		if m.Release(); err != nil {
			return err
		}
	}
}

func TestOrigins(t *testing.T) {
	serve(t, ws.Handler{Accept: websocket.AcceptOptions{OriginPatterns: []string{"friend.test"}}}, echo, func(r *rig) {
		for origin, allowed := range map[string]bool{"http://site.test": true, "https://friend.test": true, "http://other.test": false, "null": false} {
			c, err := r.dialFrom(origin)
			if (err == nil) != allowed {
				r.Errorf("%s: %v", origin, err)
			} else if allowed {
				lt.OK(r, c.Close(websocket.StatusNormalClosure, ""))
			}
		}
	})
}

func TestAFloodIsSlowedAndAllOfItHandled(t *testing.T) {
	for size, waiting := range map[int]int64{10: 16, 600 << 10: 2} {
		var got []string
		body := func(_ *ws.Conn, p *proc.Proc) error {
			for err := p.Sleep(time.Hour); err == nil; err = p.Sleep(time.Millisecond) { // the peer is not to blame for that hour
				m, err := p.Recv()
				if err != nil {
					return err
				}
				got = append(got, string(m.Bytes()[:2]))
				m.Release()
			}
			return nil
		}
		serve(t, ws.Handler{Options: []proc.Option{proc.WithMailboxCap(1)}}, body, func(r *rig) {
			c := r.dial()
			c.CloseRead(r.p)
			var sent atomic.Int64
			go func() {
				for i := 0; i < 20 && c.Write(r.p, ws.Binary, fmt.Appendf(nil, "%-*d", size, i)) == nil; i++ {
					sent.Add(1)
				}
				_ = c.CloseNow()
			}()
			synctest.Wait()
			lt.Equal(r, sent.Load(), waiting)
			lt.Is(r, <-r.exits, xtc.ErrShutdown)
			lt.Equal(r, len(got), 20)
			lt.Equal(r, got[19], "19")
		})
	}
}

func TestASlowPeerIsDropped(t *testing.T) {
	for name, c := range map[string]struct {
		send  func(*ws.Conn, *proc.Proc, []byte) error
		size  int
		sent  int
		limit int
		after time.Duration
	}{
		"Send":           {func(c *ws.Conn, _ *proc.Proc, b []byte) error { return c.Send(ws.Binary, b) }, 1<<20 - 64, 4, 0, 0},
		"Send of empty":  {func(c *ws.Conn, _ *proc.Proc, b []byte) error { return c.Send(ws.Binary, b) }, 0, 100, 6400, 0},
		"SendWait, late": {func(c *ws.Conn, p *proc.Proc, b []byte) error { return c.SendWait(p, ws.Binary, b) }, 1<<20 - 64, 2, 0, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			sent := 0
			serve(t, ws.Handler{MaxQueued: c.limit}, func(conn *ws.Conn, p *proc.Proc) error {
				for data := make([]byte, c.size); ; sent++ {
					if err := c.send(conn, p, data); err != nil {
						return err
					}
				}
			}, func(r *rig) {
				start := time.Now()
				r.dial()
				lt.Is(r, <-r.exits, ws.ErrSlow, xtc.ErrClosed)
				lt.Equal(r, sent, c.sent)
				lt.Equal(r, time.Since(start), c.after)
				synctest.Wait()
				if log := lt.Log(r.p.Loop()); len(log) != 1 || !strings.Contains(log[0], "slow peer") {
					r.Errorf("the log is %q", log)
				}
			})
		})
	}
}

func TestSendWaitKeepsPaceWithThePeer(t *testing.T) {
	serve(t, ws.Handler{MaxQueued: 1000}, func(c *ws.Conn, p *proc.Proc) (err error) {
		for i := 0; i < 500 && err == nil; i++ {
			err = c.SendWait(p, ws.Text, fmt.Append(nil, i))
		}
		return err
	}, func(r *rig) {
		all, status := r.readAll(r.dial())
		lt.Equal(r, status, websocket.StatusNormalClosure)
		lt.Equal(r, len(all), 500)
		for i, s := range all {
			lt.Equal(r, s, fmt.Sprint(i))
		}
	})
}

func TestPings(t *testing.T) {
	serve(t, ws.Handler{}, echo, func(r *rig) {
		alive := r.dial()
		go r.readAll(alive)
		r.dial() // it reads nothing, and so answers no ping
		time.Sleep(time.Hour)
		lt.Equal(r, len(r.exits), 1)
		lt.OK(r, alive.Write(r.p, ws.Text, nil))
	})
}

// Reading has paused, so only a write can show that the peer has gone.
func TestAProcessThatNeverReceivesEndsWithItsPeer(t *testing.T) {
	serve(t, ws.Handler{}, func(_ *ws.Conn, p *proc.Proc) error { <-p.Done(); return nil }, func(r *rig) {
		c := r.dial()
		c.CloseRead(r.p)
		for range 16 {
			lt.OK(r, c.Write(r.p, ws.Text, []byte("still here")))
		}
		time.Sleep(time.Hour)
		lt.Equal(r, len(r.exits), 0)
		lt.OK(r, c.CloseNow())
		time.Sleep(time.Minute)
		lt.Equal(r, len(r.exits), 1)
	})
}

func TestTheLastWordsAndTheStatus(t *testing.T) {
	for want, end := range map[websocket.StatusCode]func(*ws.Conn, *proc.Proc) error{
		websocket.StatusNormalClosure: func(*ws.Conn, *proc.Proc) error { return nil },
		websocket.StatusInternalError: func(*ws.Conn, *proc.Proc) error { panic("oops") },
		4000:                          func(c *ws.Conn, p *proc.Proc) error { c.Close(4000, "mine"); return echo(c, p) },
		4001: func(c *ws.Conn, _ *proc.Proc) error {
			if errors.Is(c.Send(ws.Text, []byte{0xff}), xtc.ErrInvalid) {
				c.Close(4001, "")
			}
			return nil
		},
	} {
		serve(t, ws.Handler{}, func(c *ws.Conn, p *proc.Proc) error {
			return cmp.Or(c.Send(ws.Text, []byte("bye")), end(c, p))
		}, func(r *rig) {
			all, status := r.readAll(r.dial())
			lt.Equal(r, fmt.Sprint(all, status), fmt.Sprint([]string{"bye"}, want))
		})
	}
}

func TestADrainSaysGoingAway(t *testing.T) {
	serve(t, ws.Handler{}, echo, func(r *rig) {
		c := r.dial()
		lt.OK(r, c.Write(r.p, ws.Text, []byte("last")))
		synctest.Wait()
		r.server.Stop(nil)
		all, status := r.readAll(c)
		lt.Equal(r, fmt.Sprint(all, status), "[last] StatusGoingAway")
		lt.OK(r, r.server.Wait(r.p))
	})
}

func TestAStreamWithNoDrainStopsAtOnce(t *testing.T) {
	serve(t, ws.Handler{Options: []proc.Option{proc.WithDrain(false)}}, func(_ *ws.Conn, p *proc.Proc) error { return p.Sleep(time.Hour) }, func(r *rig) {
		c, start := r.dial(), time.Now()
		synctest.Wait()
		r.server.Stop(nil)
		_, status := r.readAll(c)
		lt.Equal(r, status, websocket.StatusGoingAway)
		lt.Equal(r, time.Since(start), 0)
	})
}

func TestASilentPeerDoesNotHoldUpADrain(t *testing.T) {
	serve(t, ws.Handler{}, echo, func(r *rig) {
		r.dial()
		synctest.Wait()
		start := time.Now()
		r.server.Stop(nil)
		lt.OK(r, r.server.Wait(r.p))
		lt.Equal(r, time.Since(start), 2*time.Second)
	})
}

func TestBadInputClosesTheConnection(t *testing.T) {
	for text, want := range map[string]websocket.StatusCode{"\xff": websocket.StatusInvalidFramePayloadData, "too long": websocket.StatusMessageTooBig} {
		serve(t, ws.Handler{MaxMessage: 4}, echo, func(r *rig) {
			c := r.dial()
			lt.OK(r, c.Write(r.p, ws.Text, []byte(text)))
			all, status := r.readAll(c)
			lt.Equal(r, len(all), 0)
			lt.Equal(r, status, want)
			lt.Is(r, <-r.exits, xtc.ErrShutdown)
		})
	}
}

func TestAProcessThatOutstaysItsConnectionIsKilled(t *testing.T) {
	serve(t, ws.Handler{}, func(_ *ws.Conn, p *proc.Proc) error { return p.Sleep(time.Hour) }, func(r *rig) {
		start := time.Now()
		lt.OK(r, r.dial().CloseNow())
		<-r.exits
		lt.Equal(r, time.Since(start), 5*time.Second)
	})
}

func TestNoProcess(t *testing.T) {
	for want, spec := range map[websocket.StatusCode]proc.Spec{
		websocket.StatusPolicyViolation: nil,
		websocket.StatusInternalError:   proc.Init(func(*proc.Proc) (proc.Body, error) { return nil, errors.New("no") }),
	} {
		serve(t, ws.Handler{Conn: func(*ws.Conn) proc.Spec { return spec }}, nil, func(r *rig) {
			_, status := r.readAll(r.dial())
			lt.Equal(r, status, want)
		})
	}
}

func TestUnderAPlainServer(t *testing.T) {
	loop := lt.New(t)
	h := ws.Handler{Options: []proc.Option{proc.WithLoop(loop)}}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	lt.Equal(t, w.Code, http.StatusInternalServerError)
	lt.Equal(t, strings.Contains(lt.Log(loop)[0], "Conn is nil"), true)

	h.Conn = func(c *ws.Conn) proc.Spec {
		return proc.Func(func(*proc.Proc) error { return c.Send(ws.Text, []byte(c.Request().URL.Path)) })
	}
	server := httptest.NewServer(h)
	defer server.Close()
	c, _, err := websocket.Dial(t.Context(), server.URL+"/here", nil)
	lt.OK(t, err)
	defer func() { _ = c.CloseNow() }()
	_, data, err := c.Read(t.Context())
	lt.OK(t, err)
	lt.Equal(t, string(data), "/here")
}
