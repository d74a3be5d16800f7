package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	xtls "github.com/goxtc/goxtc/tls"
)

const (
	maxHeader  = 16 << 10
	maxListing = 10_000 // entries of a directory
)

// session answers one client's requests. A client's faults end it normally.
func session(p *proc.Proc, c *xnet.Conn, root *os.Root) error {
	defer context.AfterFunc(p, func() { c.Close() })() // Read takes no context
	limited := &io.LimitedReader{R: c}
	for r := bufio.NewReader(limited); ; {
		limited.N = maxHeader
		if c.SetReadDeadline(time.Now().Add(patience)) != nil {
			return nil
		}
		if _, err := r.Peek(1); err != nil {
			return nil
		}
		req, err := http.ReadRequest(r)
		switch {
		case err != nil || req.ContentLength != 0:
			_ = refuse(c, &http.Request{}, http.StatusBadRequest)
			return nil
		case req.Method != http.MethodGet && req.Method != http.MethodHead:
			err = refuse(c, req, http.StatusMethodNotAllowed)
		default:
			err = get(p, c, root, req)
		}
		if err != nil {
			p.Log().Warn("cut short", "path", req.URL.Path, "reason", err)
		}
		if err != nil || req.Close {
			return nil
		}
	}
}

func get(p *proc.Proc, c *xnet.Conn, root *os.Root, req *http.Request) error {
	// The root refuses ".." and links that lead out. Opening a FIFO must not wait.
	f, err := root.OpenFile("./"+strings.TrimLeft(req.URL.Path, "/"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) {
		return refuse(c, req, http.StatusForbidden)
	} else if err != nil {
		return refuse(c, req, http.StatusNotFound)
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return refuse(c, req, http.StatusInternalServerError)
	case info.IsDir():
		return list(c, f, req)
	case !info.Mode().IsRegular():
		return refuse(c, req, http.StatusForbidden)
	}
	if _, err := io.WriteString(c, header(http.StatusOK, "application/octet-stream", info.Size())); err != nil || req.Method == http.MethodHead {
		return err
	}
	copied := c.SendFileStats().Copied
	if _, err := c.SendFile(p, f, 0, info.Size()); err != nil {
		return err
	}
	log := p.Log().With("path", req.URL.Path, "bytes", info.Size())
	if why := xtls.Kernel(c).Send; why == nil && c.SendFileStats().Copied == copied {
		log.Info("sent by sendfile and kernel TLS")
	} else {
		log.Info("sent by read and write", "because", errors.Join(why, c.SendFileStats().Fallback))
	}
	return nil
}

// list gives a directory's names, one to a line, escaped as in a URL.
func list(c *xnet.Conn, dir *os.File, req *http.Request) error {
	names, err := dir.Readdirnames(maxListing + 1)
	if err != nil && !errors.Is(err, io.EOF) || len(names) > maxListing {
		return refuse(c, req, http.StatusInternalServerError)
	}
	slices.Sort(names)
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintln(&text, url.PathEscape(name))
	}
	return sendText(c, req, http.StatusOK, text.String())
}

func refuse(c *xnet.Conn, req *http.Request, status int) error {
	return sendText(c, req, status, http.StatusText(status)+"\n")
}

func sendText(c *xnet.Conn, req *http.Request, status int, text string) error {
	response := header(status, "text/plain; charset=utf-8", int64(len(text)))
	if req.Method != http.MethodHead {
		response += text
	}
	_, err := io.WriteString(c, response)
	return err
}

func header(status int, contentType string, length int64) string {
	return fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %d\r\nX-Content-Type-Options: nosniff\r\n\r\n",
		status, http.StatusText(status), contentType, length)
}
