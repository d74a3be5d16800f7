package main

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/ws"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxName   = 200 // bytes of a room's or a user's name, or of a request's ID
	patience  = 30 * time.Second
	checkEach = 5 * time.Second // for a last line whose announcement was lost with its node
)

// A request is what a browser sends. It repeats one, with the same ID, until that is answered.
type request struct {
	ID    string `json:"id"`
	Text  string `json:"text"`
	Delay int    `json:"delay"`
}

// An event is what a browser gets: a line, an answer, or a change of who is here.
type event struct {
	Line    *Line  `json:"line,omitempty"`
	Answers string `json:"answers,omitempty"` // a request's ID
	Seq     int    `json:"seq,omitempty"`
	Refused string `json:"refused,omitempty"`
	Joined  string `json:"joined,omitempty"`
	Left    string `json:"left,omitempty"`
}

// A session is the process of one browser. It stores nothing, so after any failure it simply
// exits: the browser connects again, to any node, and says which line it saw last.
type session struct {
	conn  *ws.Conn
	user  string
	room  proc.Addr
	group cluster.Group // the room's sessions, on all nodes
	seen  int           // the Seq of the last line that was sent
}

type check struct{}

func validName(s string) bool { return s != "" && len(s) <= maxName && utf8.ValidString(s) }

func newSession(c *cluster.Cluster, system *durable.System, conn *ws.Conn) proc.Spec {
	query := conn.Request().URL.Query()
	room, user := query.Get("room"), query.Get("user")
	if !validName(room) || !validName(user) {
		return nil
	}
	seen, _ := strconv.Atoi(query.Get("seen"))
	s := &session{conn: conn, user: user, room: system.Addr(rooms.ID(room)), group: c.Group(room), seen: max(seen, 0)}
	return proc.Init(s.start)
}

func (s *session) start(p *proc.Proc) (proc.Body, error) {
	// Joining comes before reading the history, so that no line falls between the two.
	if err := s.group.JoinWith(p, p.Self(), s.user); err != nil {
		return nil, err
	}
	watcher, err := proc.Spawn(p, s.watchPresence)
	if err != nil {
		return nil, err
	}
	p.AtExit(func(error) { watcher.Stop(nil) })
	p.Every(checkEach, check{})
	return proc.Handler(s.handle), s.catchUp(p)
}

func (s *session) watchPresence(p *proc.Proc) error {
	for member := range s.group.Watch(p) {
		e := event{Joined: member.Value}
		if member.Left {
			e = event{Left: member.Value}
		}
		if err := s.send(p, e); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) handle(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	switch v := m.Value.(type) {
	case ws.Type:
		return s.post(p, m.Bytes())
	case Line:
		if v.Seq > s.seen+1 {
			return s.catchUp(p)
		}
		return s.show(p, v)
	case check:
		return s.catchUp(p)
	case cluster.Removed:
		return ws.ErrSlow
	}
	return nil
}

func (s *session) post(p *proc.Proc, data []byte) error {
	var r request
	if json.Unmarshal(data, &r) != nil || !validName(r.ID) {
		s.conn.Close(websocket.StatusPolicyViolation, "not a request")
		return proc.ErrDone
	}
	ctx, cancel := context.WithTimeout(p, patience)
	defer cancel()
	// Under its ID, a request that is repeated has no second effect, and gets the first answer.
	seq, err := post.Call(durable.WithRequestID(ctx, r.ID), s.room, Post{User: s.user, Text: r.Text, Delay: r.Delay})
	switch {
	case errors.Is(err, xtc.ErrInvalid), errors.Is(err, durable.ErrRequestID):
		return s.send(p, event{Answers: r.ID, Refused: errors.Unwrap(err).Error()})
	case err != nil:
		return err
	}
	return s.send(p, event{Answers: r.ID, Seq: seq})
}

func (s *session) catchUp(p *proc.Proc) error {
	ctx, cancel := context.WithTimeout(p, patience)
	defer cancel()
	lines, err := since.Call(ctx, s.room, s.seen)
	for i := 0; i < len(lines) && err == nil; i++ {
		err = s.show(p, lines[i])
	}
	return err
}

func (s *session) show(p *proc.Proc, line Line) error {
	if line.Seq <= s.seen {
		return nil
	}
	s.seen = line.Seq
	return s.send(p, event{Line: &line})
}

// send waits for a slow browser, which holds up only its own session, until it is dropped.
func (s *session) send(p *proc.Proc, e event) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return s.conn.SendWait(p, ws.Text, data)
}
