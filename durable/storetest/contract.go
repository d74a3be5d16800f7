package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goxtc/goxtc/durable"
)

var a, b, z = kind.ID("a"), kind.ID("b"), kind.ID("z")

func state(c *check) {
	c.equal("an unknown server", c.read(all(a, "r")), durable.Result{})
	first := c.load(a)
	c.equal("a new server", first, durable.Record{Epoch: max(first.Epoch, 1)})
	c.equal("keys after a load", must(c.store.Keys(c.ctx, kind, "", 9))(c), []string{})

	c.commit(durable.Write{ID: z, State: []byte("Z")}, durable.Write{ID: a, State: []byte("A"), Calls: []byte("calls")},
		durable.Write{ID: otherKind.ID("a"), State: []byte("other")}, durable.Write{ID: b, State: []byte{}})
	before := c.read(durable.Query{ID: a})
	c.equal("state that was not asked for", before.State, []byte(nil))
	got := must(c.store.Load(c.ctx, []durable.ID{z, a, b}, never))(c)
	c.equal("records", got, []durable.Record{
		{Epoch: got[0].Epoch, State: []byte("Z")},
		{Epoch: max(got[1].Epoch, before.Epoch+1), State: []byte("A"), Calls: []byte("calls")},
		{Epoch: got[2].Epoch, State: []byte{}},
	})
	c.equal("results", must(c.store.Read(c.ctx, []durable.Query{all(z), all(kind.ID("c")), all(a), all(z)}))(c), []durable.Result{
		{Epoch: got[0].Epoch, State: []byte("Z")}, {}, {Epoch: got[1].Epoch, State: []byte("A")}, {Epoch: got[0].Epoch, State: []byte("Z")},
	})
	c.equal("keys", must(c.store.Keys(c.ctx, kind, "", 2))(c), []string{"a", "b"})
	c.equal("keys from b", must(c.store.Keys(c.ctx, kind, "b", 9))(c), []string{"b", "z"})

	c.commit(durable.Write{ID: a, Calls: []byte("kept")})
	erased := c.load(a)
	c.equal("an erased server", erased, durable.Record{Epoch: max(erased.Epoch, got[1].Epoch+1), Calls: []byte("kept")})
	c.equal("keys after an erase", must(c.store.Keys(c.ctx, kind, "", 9))(c), []string{"b", "z"})
}

func anyBytes(c *check) {
	keys := []string{"", "\x00", "\x00\x00", " ", "'; DROP TABLE servers; --", "1", "1.0", "A", `\x41`, "a", "a\x00b", "a ", "é", strings.Repeat("\xfe", 500), "\xff"}
	for _, key := range keys {
		id, name := kind.ID(key), "\x00"+key[:min(len(key), 254)]
		t, m := timer(id, name, 1), message(id, id, key, 1)
		t.Method, t.Failure, m.Method = name, name, name
		r := durable.Request{ID: name, Data: []byte(key), Expires: never}
		c.commit(durable.Write{ID: id, State: []byte(key), Send: []durable.Task{m}, SetTimers: []durable.Task{t}, Requests: []durable.Request{r}})
		got := c.read(all(id, name))
		c.equal(fmt.Sprintf("the key %q", key), got, durable.Result{
			Epoch: got.Epoch, State: []byte(key), Requests: []durable.Request{r}, Messages: c.numbered(got.Messages, m), Timers: []durable.Task{t},
		})
	}
	var paged []string
	for from := ""; len(paged) <= len(keys); {
		page := must(c.store.Keys(c.ctx, kind, from, 1))(c)
		if len(page) == 0 {
			break
		}
		c.equal("the backlog's key", must(c.store.Backlogs(c.ctx, kind, from, 1))(c)[0].Key, page[0])
		paged, from = append(paged, page[0]), page[0]+"\x00"
	}
	c.equal("keys", paged, keys)
}

// fencing gives a deposed owner's write everything that a write can have.
func fencing(c *check) {
	c.commit(durable.Write{
		ID: a, State: []byte("old"), SetTimers: []durable.Task{timer(a, "t", 1), timer(a, "u", 2)},
		Send: []durable.Task{message(a, a, "1", 1), message(a, a, "2", 2)},
	})
	deposed, current, bystander := c.load(a).Epoch, c.load(a).Epoch, c.load(b).Epoch
	before := c.read(all(a, "r"))
	failed := before.Messages[1]
	failed.Parked = true
	stale := durable.Write{
		ID: a, Epoch: deposed, State: []byte("stale"), Calls: []byte("stale"), Send: []durable.Task{message(a, z, "stale", 3)},
		Handled: []int64{before.Messages[0].Seq}, Failed: []durable.Task{failed},
		ClearTimers: true, StopTimers: []string{"t"}, SetTimers: []durable.Task{timer(a, "v", 3)},
		Requests: []durable.Request{{ID: "r", Data: []byte("stale"), Expires: never}},
	}
	sent := message(b, z, "good", 4)
	c.equal("fenced", must(c.store.Commit(c.ctx, []durable.Write{
		{ID: z, Epoch: current, State: []byte("never loaded")},
		{ID: b, Epoch: bystander, State: []byte("B"), Send: []durable.Task{sent}}, stale,
	}))(c), []bool{true, false, true})
	c.equal("the server after a fenced write", c.read(all(a, "r")), before)
	c.equal("the bystander", c.read(all(b)).State, []byte("B"))
	got := c.read(all(z))
	c.equal("the receiver", got, durable.Result{Messages: c.numbered(got.Messages, sent)})

	c.equal("fenced, of two owners in one commit", must(c.store.Commit(c.ctx, []durable.Write{
		stale, {ID: a, Epoch: current, State: []byte("new")}, stale,
	}))(c), []bool{true, false, true})
	before.State = []byte("new")
	c.equal("the server after both", c.read(all(a, "r")), before)
}

func messages(c *check) {
	a1, a2, a3, b1 := message(a, z, "a1", 5), message(a, z, "a2", 3), message(a, z, "a3", 6), message(b, z, "b1", 7)
	c.commit(durable.Write{ID: a, Send: []durable.Task{a1, message(a, b, "to b", 9), a2, message(a, otherKind.ID("z"), "other", 1)}})
	c.commit(durable.Write{ID: b, Send: []durable.Task{b1}})
	c.commit(durable.Write{ID: a, Send: []durable.Task{a3}})
	inbox := c.numbered(c.read(all(z)).Messages, a1, a2, b1, a3)
	c.equal("HasMessages", []bool{c.load(z).HasMessages, c.load(a).HasMessages}, []bool{true, false})
	c.equal("a page", c.read(durable.Query{ID: z, Messages: 2}).Messages, inbox[:2])
	c.equal("messages that were not asked for", c.read(durable.Query{ID: z}).Messages, inbox[:0])
	pages := must(c.store.Read(c.ctx, []durable.Query{
		{ID: b}, {ID: z, Messages: 1, Skip: []durable.ID{a, otherKind.ID("b")}}, {ID: z, Messages: 1},
	}))(c)
	c.equal("pages with and without Skip", slices.Concat(pages[1].Messages, pages[2].Messages), []durable.Task{inbox[2], inbox[0]})
	backlogs := []durable.Backlog{{Key: "b", Messages: 1, Oldest: at(9)}, {Key: "z", Messages: 4, Oldest: at(3)}}
	c.equal("backlogs", must(c.store.Backlogs(c.ctx, kind, "", 9))(c), backlogs)
	c.equal("one backlog", must(c.store.Backlogs(c.ctx, kind, "c", 1))(c), backlogs[1:])

	inbox[1].Due, inbox[1].Attempts, inbox[1].Failure = never, 2, "it failed"
	c.commit(durable.Write{ID: z, Handled: []int64{inbox[0].Seq, inbox[3].Seq}, Failed: inbox[1:2]})
	c.equal("what is left", c.read(all(z)).Messages, inbox[1:3])

	c.commit(durable.Write{ID: z, Handled: []int64{inbox[1].Seq, inbox[2].Seq}})
	c.equal("HasMessages at the end", c.load(z).HasMessages, false)
	c.commit(durable.Write{ID: a, Send: []durable.Task{a1}})
	c.equal("whether a Seq is new", c.read(all(z)).Messages[0].Seq > inbox[3].Seq, true)
}

func timers(c *check) {
	x, y, w, bx := timer(a, "x", 20), timer(a, "y", 10), timer(a, "w", 20), timer(b, "a", 20)
	c.commit(durable.Write{ID: b, SetTimers: []durable.Task{bx}}, durable.Write{ID: a, SetTimers: []durable.Task{x, y, w}},
		durable.Write{ID: otherKind.ID("a"), SetTimers: []durable.Task{timer(otherKind.ID("a"), "x", 1)}})
	c.equal("the next timer at a load", c.load(a).NextTimer, at(10))
	due := func(now, limit int, next durable.Task, want ...durable.Task) {
		c.t.Helper()
		got := c.read(durable.Query{ID: a, Timers: limit, Now: at(now)})
		c.equal(fmt.Sprint("timers at ", now), got, durable.Result{Epoch: got.Epoch, Timers: want, NextTimer: next.Due})
	}
	due(9, 9, y)
	due(10, 9, w, y)
	due(20, 9, durable.Task{}, y, w, x)
	due(20, 2, durable.Task{}, y, w)

	var after *durable.Task
	for _, want := range []durable.Task{y, w, x, bx} {
		want.Data = nil
		c.equal("a page of timers", must(c.store.Timers(c.ctx, kind, after, 1))(c), []durable.Task{want})
		after = &want
	}
	c.equal("the last page of timers", must(c.store.Timers(c.ctx, kind, after, 1))(c), []durable.Task{})

	x.Due, x.Data, x.Attempts, x.Failure = at(5), []byte("again"), 1, "it failed"
	c.commit(durable.Write{ID: a, SetTimers: []durable.Task{x}, StopTimers: []string{"y", "unknown", "a"}})
	due(30, 9, durable.Task{}, x, w)

	w.Due = at(25)
	c.commit(durable.Write{ID: a, ClearTimers: true, SetTimers: []durable.Task{w, y}})
	due(30, 9, durable.Task{}, y, w)
	c.commit(durable.Write{ID: a, ClearTimers: true})
	due(30, 9, durable.Task{})
	c.equal("another server's timers", c.read(all(b)).Timers, []durable.Task{bx})
}

func parked(c *check) {
	park := func(t durable.Task) durable.Task {
		t.Attempts, t.Failure, t.Parked = 3, "it failed", true
		return t
	}
	c.commit(durable.Write{ID: z, Send: []durable.Task{message(z, a, "1", 1), message(z, a, "2", 2), message(z, b, "3", 3)}})
	inA, inB, t := c.read(all(a)).Messages, c.read(all(b)).Messages, timer(a, "t", 1)
	want := []durable.Task{park(inA[0]), park(inA[1]), park(t), park(timer(a, "u", 1)), park(inB[0]), park(timer(b, "t", 1))}
	c.commit(durable.Write{ID: a, Failed: want[:2], SetTimers: want[2:4]}, durable.Write{ID: b, Failed: want[4:5], SetTimers: want[5:]})

	record := c.load(a)
	c.equal("a load", record, durable.Record{Epoch: record.Epoch})
	c.equal("a read", c.read(all(a)), durable.Result{Epoch: record.Epoch})
	c.equal("backlogs", must(c.store.Backlogs(c.ctx, kind, "", 9))(c), []durable.Backlog{})
	c.equal("timers", must(c.store.Timers(c.ctx, kind, nil, 9))(c), []durable.Task{})
	c.equal("parked of another kind", must(c.store.Parked(c.ctx, otherKind, nil, 9))(c), []durable.Task{})
	c.equal("parked", must(c.store.Parked(c.ctx, kind, nil, 9))(c), want)
	for i := range want {
		c.equal("a page of parked", must(c.store.Parked(c.ctx, kind, &want[i], 2))(c), want[i+1:min(i+3, len(want))])
	}

	for i, discard := range []bool{false, true, false, true} {
		epoch := c.load(a).Epoch
		c.equal("found", must(c.store.Unpark(c.ctx, want[i], discard))(c), true)
		c.equal("found again", must(c.store.Unpark(c.ctx, want[i], !discard))(c), false)
		c.equal("whether the epoch has ended", c.read(all(a)).Epoch != epoch, true)
	}
	got := c.read(all(a))
	c.equal("what was retried", got, durable.Result{Epoch: got.Epoch, Messages: inA[:1], Timers: []durable.Task{t}})

	c.commit(durable.Write{ID: b, ClearTimers: true})
	c.equal("parked after ClearTimers", must(c.store.Parked(c.ctx, kind, nil, 9))(c), want[4:5])
	c.commit(durable.Write{ID: a, SetTimers: want[2:4]})
	c.commit(durable.Write{ID: a, SetTimers: []durable.Task{t}, StopTimers: []string{"u"}})
	c.equal("parked after timers were replaced and stopped", must(c.store.Parked(c.ctx, kind, nil, 9))(c), want[4:5])
}

func sweep(c *check) {
	var requests []durable.Request
	var names []string
	for i := range 7 {
		names = append(names, fmt.Sprint(i))
		requests = append(requests, durable.Request{ID: names[i], Data: []byte("data"), Expires: at(i)})
	}
	c.commit(durable.Write{ID: a, State: []byte("A"), Requests: requests}, durable.Write{
		ID: b, Calls: []byte("calls"), Expires: at(5), SetTimers: []durable.Task{timer(b, "t", 1)}, Send: []durable.Task{message(b, b, "m", 1)},
	})
	requests[0].Data, requests[0].Expires = []byte("new"), at(6)
	c.commit(durable.Write{ID: a, State: []byte("A"), Requests: requests[:1]})
	c.equal("another server's requests", c.read(all(b, names...)).Requests, []durable.Request{})
	must(c.store.Load(c.ctx, []durable.ID{a, z, kind.ID("renewed")}, at(1)))(c)
	renewed, before := c.load(kind.ID("renewed")), c.read(all(b))

	for i := 0; must(c.store.Sweep(c.ctx, at(5), 2))(c); i++ {
		c.equal("whether the sweep ends", i < 9, true)
	}
	got := c.read(all(a, names...))
	slices.SortFunc(got.Requests, func(x, y durable.Request) int { return strings.Compare(x.ID, y.ID) })
	c.equal("a server with state", got, durable.Result{Epoch: got.Epoch, State: []byte("A"), Requests: []durable.Request{requests[0], requests[6]}})
	c.equal("one that was only loaded", c.read(all(z)).Epoch, 0)
	c.equal("one that was loaded again", c.read(all(kind.ID("renewed"))).Epoch, renewed.Epoch)
	c.equal("one with tasks", c.read(all(b)), durable.Result{Messages: before.Messages, Timers: before.Timers})

	late := []durable.Write{{ID: b, Epoch: before.Epoch, State: []byte("late")}}
	c.equal("fenced by the sweep", must(c.store.Commit(c.ctx, late))(c), []bool{true})
	record := c.load(b)
	c.equal("a load after the sweep", record, durable.Record{Epoch: max(record.Epoch, before.Epoch+1), HasMessages: true, NextTimer: at(1)})
}

// large has the most that a System allows.
func large(c *check) {
	big := bytes.Repeat([]byte("0123456789abcde\x00"), (4<<20)/16+4)
	w := durable.Write{ID: a, State: big, Send: []durable.Task{message(a, z, string(big[:1<<20+17<<10]), 1)}}
	for i := range 1000 {
		w.Send = append(w.Send, message(a, b, fmt.Sprint(i), 1))
	}
	c.commit(w)
	c.equal("whether the state is whole", bytes.Equal(c.load(a).State, big), true)
	c.equal("whether the message is whole", bytes.Equal(c.read(all(z)).Messages[0].Data, w.Send[0].Data), true)
	inbox := c.read(all(b)).Messages
	c.equal("the number of messages", len(inbox), 1000)
	for i, m := range inbox {
		c.equal("a message", string(m.Data), fmt.Sprint(i))
	}
}

func endedContext(c *check) {
	ctx, cancel := context.WithCancel(c.ctx)
	cancel()
	_, err := c.store.Commit(ctx, []durable.Write{{ID: a, Epoch: c.load(a).Epoch, State: []byte("A")}})
	c.equal("whether the error is the context's", errors.Is(err, context.Canceled), true)
	c.commit(durable.Write{ID: a, State: []byte("B")})
}
