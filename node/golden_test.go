package node

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

var sampleEnds = ends{writer: 0xa, reader: 0xb}

type sample struct {
	name string
	record
}

func samples() []sample {
	mine, yours, third := Ref{0xa, 5}, Ref{0xb, 1}, Ref{0xc, 300}
	eof := []byte("\x03EOF\x01\x03EOF")
	return []sample{
		{"send", record{kind: kindSend, to: yours, from: mine, label: "int", value: []byte{7}, body: []byte("hi")}},
		{"call", record{kind: kindCall, to: yours, id: 9, flags: flagRespBuf, timeout: 1000, address: "s", label: "get", meta: call.Metadata{"k", "v"}, value: []byte{7}}},
		{"reply", record{kind: kindReply, id: 9, body: []byte("hi")}},
		{"cancel", record{kind: kindCancel, id: 9, flags: flagTimeout}},
		{"credit", record{kind: kindCredit, from: mine, credit: load{3, 100}, window: load{8, 1024}}},
		{"watch", record{kind: kindWatch, to: third}},
		{"down", record{kind: kindDown, from: mine, reason: eof}},
		{"link", record{kind: kindLink, to: yours, from: mine}},
		{"unlink", record{kind: kindUnlink, to: yours, from: mine, id: 10}},
		{"unlinked", record{kind: kindUnlinked, to: yours, from: mine, id: 10}},
		{"stop", record{kind: kindStop, to: yours, reason: eof}},
		{"kill", record{kind: kindKill, to: yours}},
		{"alias", record{kind: kindAlias, to: yours, from: mine, window: load{8, 1024}}},
		{"ping", record{kind: kindPing}},
		{"bye", record{kind: kindBye}},
		{"origin", *origin{id: 0xc, loop: 0x1f, relay: 0xa}.record()},
		{"query", record{kind: kindQuery, to: yours}},
		{"verdict", record{kind: kindVerdict, id: 11, flags: flagWithdrawn}},
		{"probe", record{kind: kindProbe, id: 9, probe: waits.Probe{Newest: waits.Rank{Time: 1000, Random: 3}, Hops: 1}}},
		{"lost", record{kind: kindLost, from: mine, meta: call.Metadata{"get", "2"}}},
		{"routed", record{kind: kindRouted, from: mine, id: 12, flags: flagCast | flagUrgent, claim: placement.Place{Serial: 3, Rev: 300}, address: "s", label: "get", value: []byte{7}}},
		{"receipt", record{kind: kindReceipt, id: 12, flags: flagPassed}},
	}
}

// SampleRecords returns a record of each kind, as a link would write it.
func SampleRecords() (all []string) {
	for _, s := range samples() {
		var b batch
		b.add(sampleEnds, &s.record, buf.Buf{}, minMaxFrame)
		all = append(all, string(b.packed))
	}
	return all
}

func TestTheSamplesOfTheManual(t *testing.T) {
	page, err := os.ReadFile("../docs/wire.md")
	lt.OK(t, err)
	documented := func(name string, data []byte) {
		if line := fmt.Sprintf("\n%-9s % x\n", name, data); !strings.Contains(strings.ReplaceAll(string(page), "\r", ""), line) {
			t.Errorf("docs/wire.md lacks%s", line)
		}
	}

	h := hello{Peer: Peer{ID: 0xa, Name: "a"}, loop: 0x1f, seeks: 0xb, serial: 1, timeout: 10 * time.Second, maxFrame: 16 << 20, codec: "cbor"}
	for name, h := range map[string]hello{"hello": h, "refusal": {status: statusRefused, text: "no"}} {
		documented(name, h.encode())
		parsed, err := parseHello(h.encode())
		lt.OK(t, err)
		lt.Equal(t, parsed, h)
	}

	written := SampleRecords()
	lt.Equal(t, len(written), int(kinds)-1)
	for i, s := range samples() {
		lt.Equal(t, s.kind, kind(i+1))
		documented(s.name, []byte(written[i]))
		var got record
		p := parser{rest: []byte(written[i])}
		p.record(sampleEnds, &got)
		lt.OK(t, p.err)
		got.label, got.name = string(got.name), nil
		for _, b := range []*[]byte{&got.reason, &got.value, &got.body} {
			if len(*b) == 0 {
				*b = nil
			}
		}
		if len(p.rest) > 0 || !reflect.DeepEqual(got, s.record) {
			t.Errorf("%s is read as %+v", s.name, got)
		}
	}

	n, err := New(lt.New(t), Config{})
	lt.OK(t, err)
	documented("sentinel", n.encodeReason(fmt.Errorf("x: %w", xtc.ErrKilled)))
	documented("panic", n.encodeReason(&proc.PanicError{Value: 1, Stack: []byte("s")}))
	documented("exit", n.encodeReason(&proc.ExitError{}))
}
