package xproc

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// A stream is one end of a pipe.
type stream interface {
	io.ReadWriteCloser
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// pipes is a net.Conn, for package xnet to frame. Its two streams may be one.
type pipes struct{ r, w stream }

func (p pipes) Read(b []byte) (int, error)         { return p.r.Read(b) }
func (p pipes) Write(b []byte) (int, error)        { return p.w.Write(b) }
func (p pipes) SetReadDeadline(t time.Time) error  { return p.r.SetReadDeadline(t) }
func (p pipes) SetWriteDeadline(t time.Time) error { return p.w.SetWriteDeadline(t) }
func (p pipes) LocalAddr() net.Addr                { return &net.UnixAddr{Net: "pipe"} }
func (p pipes) RemoteAddr() net.Addr               { return p.LocalAddr() }

func (p pipes) SetDeadline(t time.Time) error {
	return errors.Join(p.SetReadDeadline(t), p.SetWriteDeadline(t))
}

func (p pipes) Close() error {
	if p.r == p.w {
		return p.r.Close()
	}
	return errors.Join(p.w.Close(), p.r.Close())
}

// twoPipes returns the parent's and the child's ends of a pipe each way.
func twoPipes() (ourR, ourW, theirR, theirW *os.File, err error) {
	if ourR, theirW, err = os.Pipe(); err != nil {
		return nil, nil, nil, nil, err
	}
	if theirR, ourW, err = os.Pipe(); err != nil {
		closeAll(ourR, theirW)
		return nil, nil, nil, nil, err
	}
	return ourR, ourW, theirR, theirW, nil
}
