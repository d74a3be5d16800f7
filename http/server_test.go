package xhttp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"go.uber.org/goleak"

	xhttp "github.com/goxtc/goxtc/http"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, p *proc.Proc, s xhttp.Server) (pid proc.PID, addr string) {
	s.Addr, s.Listening = "127.0.0.1:0", func(a net.Addr) { addr = a.String() }
	pid, _, err := p.StartMonitor(s)
	lt.OK(t, err)
	return pid, addr
}

// get gives the body, or else the text of the error.
func get(url string, config *tls.Config) <-chan string {
	result := make(chan string, 1)
	go func() {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: config}}
		resp, err := client.Get(url)
		if err != nil {
			result <- "error: " + err.Error()
			return
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		result <- string(body)
	}()
	return result
}

func TestADrainAnswersTheRequestsInHand(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		word := svr.NewMethod[struct{}, string]("word")
		lt.Start(t, p, svr.Def[string]{
			Init:   func(*proc.Proc) (string, error) { return "done", nil },
			Routes: []svr.Route[string]{svr.Handle(word, func(s string, _ context.Context, _ struct{}) (string, error) { return s, nil })},
		}, proc.WithName("words"))
		arrived, release := make(chan struct{}), make(chan struct{})
		pid, addr := start(t, p, xhttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-release
			s, err := word.Call(r.Context(), proc.Named(proc.From(r.Context()).Loop(), "words"), struct{}{})
			if err != nil {
				s = err.Error()
			}
			_, _ = io.WriteString(w, s)
		})})
		silent, err := net.Dial("tcp", addr)
		lt.OK(t, err)
		defer silent.Close()
		answer := get("http://"+addr, nil)
		<-arrived
		pid.Stop(nil)
		_, err = silent.Read(make([]byte, 1))
		lt.Is(t, err, io.EOF)
		close(release)
		lt.Equal(t, <-answer, "done")
		lt.Is(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrShutdown)
	})
}

func TestADrainWaitsForAHijackerUntilAKill(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		steps := make(chan string)
		pid, addr := start(t, p, xhttp.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c, _, _ := http.NewResponseController(w).Hijack()
			defer c.Close()
			steps <- "hijacked"
			<-proc.From(r.Context()).Done()
			steps <- "draining"
			_, _ = io.Copy(io.Discard, c) // which no context ends
			<-r.Context().Done()
			steps <- "killed"
		})})
		answer := get("http://"+addr, nil)
		<-steps
		pid.Stop(nil)
		<-steps
		_, err := p.RecvTimeout(50 * time.Millisecond)
		lt.Is(t, err, xtc.ErrTimeout)
		pid.Kill()
		lt.Recv[proc.Down](t, p)
		<-steps
		<-answer
	})
}

func TestARestartServesAgain(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		listeners := make(chan net.Listener, 2)
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Spec: xhttp.Server{
			Handler: http.NotFoundHandler(),
			Listen: func(context.Context) (net.Listener, error) {
				ln, err := net.Listen("tcp", "127.0.0.1:0")
				listeners <- ln
				return ln, err
			},
		}}}})
		(<-listeners).Close()
		lt.Equal(t, <-get("http://"+(<-listeners).Addr().String(), nil), "404 page not found\n")
	})
}

func TestTLS(t *testing.T) {
	certs := httptest.NewTLSServer(nil)
	defer certs.Close()
	lt.Run(t, func(p *proc.Proc) {
		_, addr := start(t, p, xhttp.Server{Handler: http.NotFoundHandler(), Configure: func(s *http.Server) { s.TLSConfig = certs.TLS.Clone() }})
		lt.Equal(t, <-get("https://"+addr, certs.Client().Transport.(*http.Transport).TLSClientConfig), "404 page not found\n")
	})
}

func TestADrainOfHTTP2(t *testing.T) {
	certs := httptest.NewTLSServer(nil)
	defer certs.Close()
	for scheme, enable := range map[string]func(*http.Protocols, bool){"https": (*http.Protocols).SetHTTP2, "http": (*http.Protocols).SetUnencryptedHTTP2} {
		lt.Run(t, func(p *proc.Proc) {
			protocols, silent := new(http.Protocols), make(chan net.Conn, 1)
			enable(protocols, true)
			pid, addr := start(t, p, xhttp.Server{
				Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					proc.From(r.Context()).Self().Stop(nil)
					_, _ = io.Copy(io.Discard, <-silent) // until the drain has closed it
					_, _ = io.WriteString(w, r.Proto)
				}),
				Configure: func(s *http.Server) {
					if s.Protocols = protocols; scheme == "https" {
						s.TLSConfig = &tls.Config{Certificates: certs.TLS.Certificates}
					}
				},
			})
			c, err := net.Dial("tcp", addr)
			lt.OK(t, err)
			defer c.Close()
			silent <- c
			transport := certs.Client().Transport.(*http.Transport).Clone()
			transport.Protocols = protocols
			defer transport.CloseIdleConnections()
			resp, err := (&http.Client{Transport: transport}).Get(scheme + "://" + addr)
			lt.OK(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			lt.OK(t, errors.Join(err, pid.Wait(p)))
			lt.Equal(t, string(body), "HTTP/2.0")
		})
	}
}

func TestAFailedStart(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		_, err := xhttp.Server{}.Start(p)
		lt.Is(t, err, xtc.ErrInvalid)
		_, addr := start(t, p, xhttp.Server{Handler: http.NotFoundHandler()})
		_, err = xhttp.Server{Addr: addr, Handler: http.NotFoundHandler()}.Start(p)
		if _, ok := errors.AsType[*net.OpError](err); !ok {
			t.Errorf("a second server on one address: %v", err)
		}
	})
}
