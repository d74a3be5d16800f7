// Fileserver serves a directory over HTTPS with SendFile, and says for each file
// whether the kernel sent it or it went through user space.
//
//	go run ./examples/fileserver [-addr host:port] [-cert FILE -key FILE] [DIR]
//
// With no certificate it makes one for loopback, and prints a curl command that
// trusts it. It speaks just enough HTTP/1.1 for GET and HEAD.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	xtls "github.com/goxtc/goxtc/tls"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxConns = 1000
	patience = 30 * time.Second // with a silent or stalled client
)

func main() {
	log.SetFlags(0)
	addr := flag.String("addr", "127.0.0.1:8443", "`address` to listen on")
	certFile := flag.String("cert", "", "PEM `file` with the certificate chain")
	keyFile := flag.String("key", "", "PEM `file` with the private key")
	flag.Parse()
	if flag.NArg() > 1 {
		log.Fatal("usage: fileserver [flags] [DIR]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *addr, *certFile, *keyFile, flag.Arg(0))
	if stop(); err != nil {
		log.Fatal("fileserver: ", err)
	}
}

func run(ctx context.Context, addr, certFile, keyFile, dir string) error {
	if (certFile == "") != (keyFile == "") {
		return errors.New("-cert and -key go together")
	}
	if dir == "" {
		dir = "."
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var cert tls.Certificate
	if certFile != "" {
		cert, err = loadCert(certFile, keyFile)
	} else if cert, certFile, err = selfSign(); err == nil {
		defer os.Remove(certFile)
	}
	if err != nil {
		return err
	}
	ln, err := listen(ctx, addr, &tls.Config{Certificates: []tls.Certificate{cert}})
	if err != nil {
		return err
	}
	defer ln.Close()
	fmt.Printf("serving %s; try: curl --cacert %s https://%v/\n", dir, certFile, ln.Addr())
	return serve(ctx, ln, root, slog.Default())
}

func listen(ctx context.Context, addr string, cfg *tls.Config) (*xnet.Listener, error) {
	return xtls.Listen(ctx, "tcp", addr, cfg, xtls.WithKernel(), xtls.WithConnOptions(xnet.WithWriteTimeout(patience)))
}

func serve(ctx context.Context, ln *xnet.Listener, root *os.Root, log *slog.Logger) error {
	return sup.Run(ctx, sup.Tree{Children: []sup.Child{{Spec: xnet.Server{
		Listener: ln,
		MaxConns: maxConns,
		Conn: func(c *xnet.Conn) proc.Spec {
			return proc.Func(func(p *proc.Proc) error { return session(p, c, root) })
		},
	}}}}, xtc.WithLogger(log))
}
