package xtls_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"

	"github.com/goxtc/goxtc/internal/testcert"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	xtls "github.com/goxtc/goxtc/tls"
)

// A program would load these with tls.LoadX509KeyPair and x509.CertPool.
var (
	authority              = testcert.New(nil)
	roots                  = authority.Pool()
	serverCert, workerCert = authority.Issue(), authority.Issue("worker-7")
)

// greet is the process for one connection, whose client has proved its name.
func greet(c *xnet.Conn) proc.Spec {
	name := xtls.State(c).PeerCertificates[0].Subject.CommonName
	return proc.Func(func(p *proc.Proc) error {
		return c.SendFramev(p, []byte("hello, "), []byte(name))
	})
}

func Example() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		ln, err := xtls.Listen(p, "tcp", "127.0.0.1:0", &tls.Config{
			Certificates: []tls.Certificate{serverCert},
			ClientAuth:   tls.RequireAndVerifyClientCert,
			ClientCAs:    roots,
		})
		if err != nil {
			return err
		}
		defer ln.Close()
		server, err := xnet.Server{Listener: ln, Conn: greet}.Start(p)
		if err != nil {
			return err
		}

		c, err := xtls.Dial(p, "tcp", ln.Addr().String(), &tls.Config{
			Certificates: []tls.Certificate{workerCert},
			RootCAs:      roots,
		})
		if err != nil {
			return err
		}
		defer c.Close()
		reply, err := c.RecvFrame(p)
		if err != nil {
			return err
		}
		defer reply.Release()
		fmt.Printf("%s\n", reply.Bytes())

		server.Stop(nil)
		return server.Wait(p)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello, worker-7
}

// The kernel cannot take over a pipe, so this connection stays with crypto/tls.
func ExampleKernel() {
	ctx := context.Background()
	left, right := net.Pipe()
	go func() {
		c, err := xtls.Server(ctx, right, &tls.Config{Certificates: []tls.Certificate{serverCert}})
		if err != nil {
			log.Fatal(err)
		}
		c.Close()
	}()
	c, err := xtls.Client(ctx, left, &tls.Config{RootCAs: roots, ServerName: "localhost"}, xtls.WithKernel())
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	if why := xtls.Kernel(c).Send; errors.Is(why, errors.ErrUnsupported) {
		fmt.Println(why)
	}
	_, err = c.RecvFrame(ctx)
	fmt.Println(err)
	// Output:
	// xtls: no kernel TLS: *net.pipe is not a TCP socket: unsupported operation
	// EOF
}
