package xnet

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

// A script is a stream that gives its bytes in pieces and records each call.
type script struct {
	net.Conn
	data   []byte
	piece  func() int // how much the next read may give; nil for no limit
	reads  [][]byte
	writes [][]byte
}

func (s *script) Read(p []byte) (int, error) {
	if s.piece != nil {
		p = p[:min(len(p), s.piece())]
	}
	n := copy(p, s.data)
	s.data, s.reads = s.data[n:], append(s.reads, p[:n])
	if len(s.data) == 0 {
		return n, io.EOF
	}
	return n, nil
}

func (s *script) Write(p []byte) (int, error) {
	s.writes = append(s.writes, p)
	return len(p), nil
}

func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

// inPlace counts the bytes of frame that a read put where they now are.
func (s *script) inPlace(frame []byte) (n int) {
	at := map[*byte]bool{}
	for _, r := range s.reads {
		for i := range r {
			at[&r[i]] = true
		}
	}
	for i := range frame {
		if at[&frame[i]] {
			n++
		}
	}
	return n
}

// model is the plainest reader of frames.
func model(stream []byte, limit int) (frames [][]byte, end error) {
	for len(stream) >= prefixLen {
		n := uint64(binary.BigEndian.Uint32(stream))
		if n > uint64(limit) {
			return frames, xtc.ErrTooLarge
		}
		if n > uint64(len(stream)-prefixLen) {
			break
		}
		frames, stream = append(frames, stream[prefixLen:][:n]), stream[prefixLen+n:]
	}
	if len(stream) > 0 {
		return frames, io.ErrUnexpectedEOF
	}
	return frames, io.EOF
}

func agreesWithModel(t *testing.T, stream []byte, seed uint64) {
	const limit = 1 << 20
	r := rand.New(rand.NewPCG(seed, 0))
	c := Wrap(&script{data: stream, piece: func() int { return 1 + r.IntN(1<<r.IntN(18)) }}, WithMaxFrame(limit))
	want, end := model(stream, limit)
	// All are held to the end, so that one overwritten by a later read shows.
	got := make([]xtc.Buf, len(want))
	for i := range got {
		var err error
		got[i], err = c.RecvFrame(t.Context())
		check(t, err)
	}
	wantErr(t, recvErr(t.Context(), c), end)
	wantErr(t, recvErr(t.Context(), c), end)
	for i, b := range got {
		if !bytes.Equal(b.Bytes(), want[i]) {
			t.Fatalf("seed %d: frame %d of %d bytes differs", seed, i, len(want[i]))
		}
		b.Append(0xff, 0xff, 0xff, 0xff, 0xff, 0xff).Release() // must not reach its neighbour
	}
}

// shaped makes a stream whose frames lie about the decoder's thresholds.
func shaped(shape []byte) (stream []byte) {
	edges := [...]int{2, tinyFrame, 1000, largeFrame, blockSize - prefixLen, blockSize, unbudgeted, 3 * unbudgeted}
	for _, s := range shape[:min(len(shape), 16)] {
		stream = append(stream, wire(noise(edges[s%8]+int(s>>3)%5-2))...)
	}
	return stream
}

func FuzzRecvFrame(f *testing.F) {
	f.Add([]byte{}, wire([]byte("a"), nil, noise(300)), uint64(1))
	f.Add([]byte{3, 4, 1}, []byte{0xff, 0xff, 0xff, 0xff}, uint64(2))
	f.Add([]byte{7, 0}, []byte{0, 0x10, 0, 0, 1}, uint64(3))
	f.Fuzz(func(t *testing.T, shape, tail []byte, seed uint64) {
		agreesWithModel(t, append(shaped(shape), tail...), seed)
	})
}

func TestRecvFrameAgreesWithModel(t *testing.T) {
	for seed := range 30 {
		stream := shaped(noise(8 + seed)[seed:])
		agreesWithModel(t, stream[:len(stream)-seed%3*seed%len(stream)], uint64(seed))
	}
}

func TestSmallFramesShareOneRead(t *testing.T) {
	payloads := [][]byte{noise(64), noise(tinyFrame), noise(tinyFrame + 1), noise(4000), noise(largeFrame)}
	s := &script{data: wire(payloads...)}
	c := Wrap(s)
	for _, p := range payloads {
		b, err := c.RecvFrame(t.Context())
		check(t, err)
		want := len(p)
		if len(p) <= tinyFrame {
			want = 0 // copied, so that it does not pin the block
		}
		if got := s.inPlace(b.Bytes()); got != want {
			t.Errorf("%d of %d bytes are where they were read, want %d", got, len(p), want)
		}
	}
	if len(s.reads) != 1 || c.dec.buf.Len() != 0 {
		t.Errorf("%d reads and %d bytes still held, want 1 and 0", len(s.reads), c.dec.buf.Len())
	}
}

func TestLargePayloadIsReadIntoItsBuf(t *testing.T) {
	p := noise(60_000)
	s := &script{data: wire(p, p)}
	c := Wrap(s)
	// The head of the first comes with its prefix. The second is expected.
	for _, copied := range []int{blockSize - prefixLen, 0} {
		s.reads = nil
		b, err := c.RecvFrame(t.Context())
		check(t, err)
		if got := len(p) - s.inPlace(b.Bytes()); got != copied {
			t.Errorf("%d bytes were copied, want %d", got, copied)
		}
	}
}

func TestMemoryFollowsArrival(t *testing.T) {
	c := Wrap(new(script))
	d := &c.dec
	d.Filled(copy(d.Space(), binary.BigEndian.AppendUint32(nil, defaultMaxFrame)))
	for arrived, moved := 0, 0; ; {
		_, done, err := d.next(defaultMaxFrame)
		check(t, err)
		if done {
			if moved > defaultMaxFrame/2 {
				t.Errorf("%d bytes were copied", moved)
			}
			return
		}
		if d.needsGrowth() && c.growFrame() {
			moved += arrived
		}
		ratio := 2
		if arrived >= defaultMaxFrame/fullSizeRatio {
			ratio = fullSizeRatio
		}
		if held := d.buf.Len(); held > max(blockSize, ratio*arrived) {
			t.Fatalf("%d bytes held for %d that arrived", held, arrived)
		}
		n := min(len(d.Space()), 1000)
		d.Filled(n)
		arrived += n
	}
}

func TestOversizedPrefixAllocatesNothing(t *testing.T) {
	var d decoder
	d.Filled(copy(d.Space(), binary.BigEndian.AppendUint32(nil, defaultMaxFrame+1)))
	before := d
	_, _, err := d.next(defaultMaxFrame)
	wantErr(t, err, xtc.ErrTooLarge)
	if d != before {
		t.Error("the decoder acted on the prefix")
	}
}

func TestOnlyTinyFramesArePacked(t *testing.T) {
	c := Wrap(new(script))
	q, err := c.takeTurn(t.Context(), false) // holds the frames back
	check(t, err)
	payloads := [][]byte{noise(1), noise(tinyFrame), noise(tinyFrame + 1), nil}
	for _, p := range payloads {
		check(t, c.SendFrameOwned(t.Context(), xtc.Adopt(p)))
	}
	// A write may have stopped anywhere in the first frame.
	for q.written = prefixLen; q.written >= 0; q.written-- {
		q.gather()
		if len(q.vec) != 3 || &q.vec[1][0] != &payloads[2][0] {
			t.Fatalf("%d pieces, want the third payload itself between two", len(q.vec))
		}
		if !bytes.Equal(bytes.Join(q.vec, nil), wire(payloads...)[q.written:]) {
			t.Fatalf("wrong bytes after %d", q.written)
		}
		q.vec = nil
	}
}

func TestSendsHandOverTheCallersBytes(t *testing.T) {
	s := new(script)
	c := Wrap(s)
	head, body, owned := noise(3), noise(3*transport.GatherSize), xtc.Clone(noise(2*transport.GatherSize))
	// Only what fills up the prefix's write is copied.
	want := []*byte{1: &body[transport.GatherSize-prefixLen-len(head)], 3: &owned.Bytes()[transport.GatherSize-prefixLen]}
	check(t, c.SendFramev(t.Context(), head, nil, body))
	check(t, c.SendFrameOwned(t.Context(), owned))
	check(t, c.Flush(t.Context()))
	if len(s.writes) != len(want) {
		t.Fatalf("%d writes, want %d", len(s.writes), len(want))
	}
	for i, p := range want {
		if p != nil && p != &s.writes[i][0] {
			t.Errorf("write %d is of a copy", i)
		}
	}
}
