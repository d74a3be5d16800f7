package xproc

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// A tape is a stream in memory, which lets a writer get far ahead of its reader.
type tape struct{ bytes.Buffer }

func (*tape) Close() error                     { return nil }
func (*tape) SetReadDeadline(time.Time) error  { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }

func ringPair(region []byte) (parent, child node.Conn, wire *tape) {
	wire = new(tape)
	end := func(parent bool) node.Conn {
		c := withRings(xnet.Wrap(pipes{wire, wire}), region, parent)
		c.(*ringConn).unmap = func() {}
		return c
	}
	return end(true), end(false), wire
}

func TestRingKeepsFramesWholeAndInOrder(t *testing.T) {
	parent, child, wire := ringPair(make([]byte, regionSize))
	rng, source := rand.New(rand.NewPCG(1, 2)), make([]byte, 3*ringSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	sizes := []int{0, 1, minShared - 1, minShared, 70001, maxChunk, maxChunk + 1, ringSize + 3}
	sent, byPipe := 0, 0
	for range 30 {
		var want [][]byte
		for range 1 + rng.IntN(6) {
			frame := source[rng.IntN(ringSize):][:sizes[rng.IntN(len(sizes))]]
			cut := rng.IntN(len(frame) + 1)
			lt.OK(t, parent.SendFramev(t.Context(), frame[:cut], nil, frame[cut:]))
			want, sent = append(want, frame), sent+len(frame)
		}
		byPipe += wire.Len()
		for _, frame := range want {
			got, err := child.RecvFrame(context.Background())
			lt.OK(t, err)
			lt.Equal(t, bytes.Equal(got.Bytes(), frame), true)
			got.Release()
		}
	}
	if byPipe < sent/20 || byPipe > sent*3/4 {
		t.Errorf("%d of %d bytes went by the pipe, so one way is untested", byPipe, sent)
	}

	lt.OK(t, parent.SendFramev(t.Context(), source[:minShared]))
	lt.OK(t, child.Close())
	_, err := child.RecvFrame(context.Background())
	lt.Is(t, err, net.ErrClosed)
}

// These are the samples of docs/xproc.md.
func TestGoldenBoot(t *testing.T) {
	text := func(v any) string {
		data, err := json.Marshal(v)
		lt.OK(t, err)
		return string(data)
	}
	lt.Equal(t, text(startRequest{Version: version, Entry: "greeter", Parent: 77, Grace: defaultGrace, Region: 5, MailboxCap: 16}),
		`{"xproc":1,"entry":"greeter","parent":"77","grace":5000000000,"region":5,"mailboxCap":16}`)
	lt.Equal(t, text(startReply{Version: version, Region: true}), `{"xproc":1,"region":true}`)

	parent, _, wire := ringPair(make([]byte, regionSize))
	lt.OK(t, parent.SendFramev(t.Context(), make([]byte, 300<<10)))
	lt.Equal(t, hex.EncodeToString(wire.Bytes()), "00000000"+"0004b000"+"00040000"+"0000b000")
}

var badRings = map[string]error{
	"000000007fffffff":           xtc.ErrTooLarge,
	"000000000000400000004001":   node.ErrProtocol,
	"000000000000400080004000ff": io.ErrUnexpectedEOF,
	"00000000":                   io.ErrUnexpectedEOF,
}

func TestRingRefusesBadInput(t *testing.T) {
	for input, want := range badRings {
		_, child, wire := ringPair(make([]byte, regionSize))
		_, err := wire.ReadFrom(hex.NewDecoder(strings.NewReader(input)))
		lt.OK(t, err)
		_, err = child.RecvFrame(context.Background())
		lt.Is(t, err, want)
	}
}

func FuzzRing(f *testing.F) {
	for input := range badRings {
		data, _ := hex.DecodeString(input)
		f.Add(data[min(8, len(data)):], uint32(minShared))
	}
	region := make([]byte, regionSize)
	f.Fuzz(func(t *testing.T, chunks []byte, size uint32) {
		_, child, wire := ringPair(region)
		size %= 4 * ringSize
		wire.Write(append([]byte{0, 0, 0, 0, 0, byte(size >> 16), byte(size >> 8), byte(size)}, chunks...))
		if frame, err := child.RecvFrame(context.Background()); err == nil {
			lt.Equal(t, frame.Len(), int(size))
			frame.Release()
		}
	})
}

// However stderr is cut into reads, the tail is its end and the crash is the same.
func FuzzTail(f *testing.F) {
	f.Add([]byte("a\npanic: b\n\tpanic: c\nd"), 3)
	f.Add([]byte(strings.Repeat("fatal error: x", 400)+"\n"), 4097)
	f.Fuzz(func(t *testing.T, data []byte, cut int) {
		var whole, parts tail
		cut = int(uint(cut) % uint(len(data)+1))
		whole.add(data)
		parts.add(data[:cut])
		parts.add(data[cut:])
		last, crash := parts.read()
		lt.Equal(t, last, string(data[max(0, len(data)-maxTail):]))
		lt.Equal(t, crash, whole.crash)
		if len(crash) > maxLine || strings.Contains((&ExitError{Stderr: last, Crash: crash}).Error(), "\n") {
			t.Errorf("crash %q, or the text of the error, is not one short line", crash)
		}
	})
}

func TestRingFramesShowNothingElse(t *testing.T) {
	parent, child, _ := ringPair(make([]byte, regionSize))
	lt.SoilPool()
	for _, n := range []int{maxChunk + 1, minShared + 1, 300, 70_001} {
		want := bytes.Repeat([]byte{byte(n)}, n)
		lt.OK(t, parent.SendFramev(t.Context(), want))
		got, err := child.RecvFrame(t.Context())
		lt.OK(t, err)
		lt.Only(t, got, want)
	}
}

// This count is how package node tells a large frame from a silent peer.
func TestRingCountsTheChunksOfAnUnfinishedFrame(t *testing.T) {
	parent, child, wire := ringPair(make([]byte, regionSize))
	lt.OK(t, parent.SendFramev(t.Context(), make([]byte, 2*ringSize)))
	wire.Truncate(wire.Len() - 1)
	arrived := wire.Len()
	_, err := child.RecvFrame(t.Context())
	lt.Is(t, err, io.ErrUnexpectedEOF)
	lt.Equal(t, child.(interface{ Received() uint64 }).Received(), uint64(arrived))
}
