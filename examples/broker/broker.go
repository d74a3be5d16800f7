package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxClients = 1000
	window     = 16 // frames read from a client and not yet handled
	backlog    = 64 // messages waiting for one subscriber

	// How long a client may take to say hello, or may hold up a publisher.
	defaultPatience = 10 * time.Second
)

var errSlow = errors.New("subscriber is too slow")

// broker runs one process per client. A topic is a process group.
func broker(ln *xnet.Listener, patience time.Duration) proc.Spec {
	return xnet.Server{
		Listener: ln,
		MaxConns: maxClients,
		Options:  []proc.Option{proc.WithMailboxCap(backlog)},
		Conn: func(c *xnet.Conn) proc.Spec {
			return proc.Init(func(p *proc.Proc) (proc.Body, error) {
				s := &session{conn: c, patience: patience, greeting: p.After(patience, silent{})}
				_, err := c.Pump(p.Self(), window)
				return proc.Handler(s.handle), err
			})
		},
	}
}

func topicGroup(p *proc.Proc, topic string) pg.Group { return pg.Named(p.Loop(), "topic/"+topic) }

// A session is the state of one client's process.
type session struct {
	conn     *xnet.Conn
	patience time.Duration
	greeting proc.Timer
	role     byte // 0 until the client has said hello
	topic    pg.Group
}

type (
	// published is a frame that all of a topic's subscribers share, and only read.
	published []byte
	// silent says that the time to say hello is over.
	silent struct{}
)

func (s *session) handle(p *proc.Proc, m proc.Msg) error {
	switch v := m.Value.(type) {
	case *xnet.Conn:
		return s.receive(p, m)
	case published:
		if s.conn.SendFrame(p, v) != nil {
			return proc.ErrDone // the subscriber has gone, or was stopped
		}
		return nil
	case xnet.Closed:
		if v.Err != io.EOF {
			return s.refuse(p, v.Err)
		}
		if s.role == kindPublish {
			return s.leave(p, []byte{kindOK})
		}
		return proc.ErrDone
	case silent:
		return s.refuse(p, errors.New("no hello in time"))
	}
	panic(fmt.Sprintf("unexpected message of type %T", m.Value))
}

func (s *session) receive(p *proc.Proc, m proc.Msg) error {
	if k := kind(m.Bytes()); s.role == kindPublish && (k == kindMessage || k == kindEnd) {
		// The frame is not released: the collector frees it after its last reader.
		s.publish(p, published(m.Bytes()))
		return nil
	}
	defer m.Release()
	if s.role != 0 {
		return s.refuse(p, fmt.Errorf("unexpected frame of kind %q", kind(m.Bytes())))
	}
	role, topic, err := parseHello(m.Bytes())
	if err != nil {
		return s.refuse(p, err)
	}
	s.greeting.Stop()
	s.role, s.topic = role, topicGroup(p, topic)
	if role == kindSubscribe {
		if err := s.topic.Join(p.Self()); err != nil {
			return err
		}
	}
	if s.conn.SendFrame(p, []byte{kindOK}) != nil {
		return proc.ErrDone
	}
	return nil
}

// publish gives every subscriber the very bytes that were read. It waits for
// those whose backlog is full, which closes the pump's window and so slows the
// publisher down. No subscriber sees a gap: one that takes too long is cut off.
func (s *session) publish(p *proc.Proc, frame published) {
	for _, f := range s.topic.SendValue(p, frame).Failed {
		if !errors.Is(f.Err, xtc.ErrFull) {
			continue // it is on its way out
		}
		ctx, cancel := context.WithTimeout(p, s.patience)
		if err := proc.SendWait(ctx, f.PID, proc.Msg{Value: frame}); err != nil && !errors.Is(err, xtc.ErrNoProc) {
			s.topic.Leave(f.PID)
			f.PID.Stop(errSlow)
		}
		cancel()
	}
}

func (s *session) refuse(p *proc.Proc, why error) error {
	return s.leave(p, append([]byte{kindError}, why.Error()...))
}

// leave ends the process with a last frame, which the server writes as it
// closes the connection.
func (s *session) leave(p *proc.Proc, frame []byte) error {
	b := xtc.Adopt(frame)
	defer b.Release()
	_ = s.conn.SendFrameOwned(p, b) // fails only if the client has gone
	return proc.ErrDone
}
