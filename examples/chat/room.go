package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	maxText      = 2000 // bytes
	maxHistory   = 500  // lines, since a room is stored whole at each change
	maxScheduled = 100
	maxDelay     = 30 * 24 * 60 * 60 // seconds
)

// There is a room for every name. It is loaded when it is called, on whichever node has its turn.
const rooms durable.Kind = "room"

// A Room is the state that is stored.
type Room struct {
	History   []Line // the latest, oldest first
	Last      int    // the Seq of the latest
	Scheduled int    // posts that wait for their time
	Timers    int    // ever set, which gives each a name
}

// A Line is a message in a room. Seq counts from 1, with no gap.
type Line struct {
	Seq  int       `json:"seq"`
	User string    `json:"user"`
	Text string    `json:"text"`
	Time time.Time `json:"time"`
}

// A Post asks for a Line, now or after some seconds.
type Post struct {
	User, Text string
	Delay      int
}

var (
	post  = svr.NewMethod[Post, int]("room.post") // gives the line's Seq, or 0 if it is scheduled
	due   = svr.NewMethod[Post, int]("room.due")
	since = svr.NewMethod[int, []Line]("room.since")
)

// Each handler is a transaction. Its answer leaves once the state and the timers are stored.
func roomDef(c *cluster.Cluster) durable.Def[Room] {
	return durable.Def[Room]{Kind: rooms, Routes: []svr.Route[*Room]{
		svr.Handle(post, func(r *Room, ctx context.Context, p Post) (int, error) {
			switch {
			case p.Text == "" || len(p.Text) > maxText:
				return 0, fmt.Errorf("%w: a message has 1 to %d bytes", xtc.ErrInvalid, maxText)
			case p.Delay != 0:
				return 0, r.schedule(ctx, p)
			}
			return r.add(ctx, c, p), nil
		}),
		svr.Handle(due, func(r *Room, ctx context.Context, p Post) (int, error) {
			r.Scheduled--
			return r.add(ctx, c, p), nil
		}),
		svr.Handle(since, func(r *Room, _ context.Context, seq int) ([]Line, error) {
			n := min(max(r.Last-seq, 0), len(r.History))
			return slices.Clone(r.History[len(r.History)-n:]), nil
		}),
	}}
}

func (r *Room) schedule(ctx context.Context, p Post) error {
	switch {
	case p.Delay < 0 || p.Delay > maxDelay:
		return fmt.Errorf("%w: a delay is at most 30 days", xtc.ErrInvalid)
	case r.Scheduled == maxScheduled:
		return fmt.Errorf("%w: the room has %d messages scheduled", xtc.ErrInvalid, maxScheduled)
	}
	r.Scheduled++
	r.Timers++
	return durable.SetTimer(ctx, strconv.Itoa(r.Timers), time.Now().Add(time.Duration(p.Delay)*time.Second), due, p)
}

// add appends a line, and tells the room's sessions once that is stored.
func (r *Room) add(ctx context.Context, c *cluster.Cluster, p Post) int {
	r.Last++
	line := Line{Seq: r.Last, User: p.User, Text: p.Text, Time: time.Now()}
	r.History = append(r.History, line)
	r.History = r.History[max(len(r.History)-maxHistory, 0):]

	self, sessions := proc.From(ctx), c.Group(durable.Self(ctx).Key)
	durable.AfterCommit(ctx, func() {
		_ = sessions.Send(self, proc.Msg{Value: line}) // a session that misses it catches up
	})
	return line.Seq
}
