package xnet

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func udpSocket(tb testing.TB, network string) *PacketConn {
	testenv.NeedUDP(tb)
	c, err := ListenPacket(tb.Context(), network, "")
	if err != nil && network == "udp6" {
		tb.Skip("no IPv6 on loopback:", err)
	}
	check(tb, err)
	tb.Cleanup(func() { c.Close() })
	if !c.Addr().Addr().IsLoopback() {
		tb.Fatalf("bound to %v by default", c.Addr())
	}
	return c
}

// eachPacketPath runs a test on the paths of Linux, of other Unix systems and of Windows.
func eachPacketPath(t *testing.T, test func(t *testing.T, a, b *PacketConn)) {
	for _, network := range []string{"udp4", "udp6"} {
		for _, path := range []string{"batch", "flags", "spare"} {
			t.Run(network+"/"+path, func(t *testing.T) {
				a, b := udpSocket(t, network), udpSocket(t, network)
				if path != "batch" {
					a.raw, b.raw = nil, nil
				}
				if path == "spare" {
					a.flagged, b.flagged = nil, nil
				}
				test(t, a, b)
			})
		}
	}
}

func wantDatagram(tb testing.TB, c, sender *PacketConn, want []byte) {
	tb.Helper()
	room := make([]byte, len(want))
	n, from, err := c.RecvFrom(tb.Context(), room)
	check(tb, err)
	if from != sender.Addr() || !bytes.Equal(room[:n], want) {
		tb.Fatalf("got %d bytes from %v, want %d from %v", n, from, len(want), sender.Addr())
	}
}

func (in inbox) wantDatagram(tb testing.TB, c, sender *PacketConn, want []byte) {
	tb.Helper()
	m := in.next()
	defer m.Release()
	if m.Value != (Datagram{Conn: c, From: sender.Addr()}) || !bytes.Equal(m.Bytes(), want) {
		tb.Fatalf("got %v with %.20q, want the datagram %.20q", m.Value, m.Bytes(), want)
	}
	if m.Cap() > max(tinyFrame, 2*len(want)) {
		tb.Fatalf("%d bytes keep %d alive", len(want), m.Cap())
	}
}

func TestDatagramSizes(t *testing.T) {
	eachPacketPath(t, func(t *testing.T, a, b *PacketConn) {
		largest := 65507
		if b.Addr().Addr().Is6() {
			largest = 65527
		}
		wantErr(t, a.SendTo(t.Context(), noise(largest+1), b.Addr()), xtc.ErrTooLarge)
		sizes := []int{0, 1, 1500, 0}
		if poll.Supported { // other systems have lower limits
			sizes = append(sizes, largest)
		}
		for _, size := range sizes {
			check(t, a.SendTo(t.Context(), noise(size), b.Addr()))
			wantDatagram(t, b, a, noise(size))
		}
		for _, size := range []int{0, 99} {
			check(t, a.SendTo(t.Context(), noise(100), b.Addr()))
			room := make([]byte, size, 200)
			n, from, err := b.RecvFrom(t.Context(), room)
			wantErr(t, err, xtc.ErrTooLarge)
			if n != size || from != a.Addr() || !bytes.Equal(room, noise(100)[:size]) {
				t.Fatalf("got %d bytes from %v, want the first %d", n, from, size)
			}
		}
	})
}

func TestDatagramBatches(t *testing.T) {
	eachPacketPath(t, func(t *testing.T, a, b *PacketConn) {
		const count, room = 100, 90
		out, in := make([]Packet, count+2), make([]Packet, count)
		for i := range out {
			out[i] = Packet{Data: noise(i), Addr: b.Addr()}
		}
		for i := range in {
			in[i] = Packet{Data: make([]byte, room), Truncated: true}
		}
		out[count].Data = noise(anyDatagram)
		n, err := a.SendBatch(t.Context(), out)
		if wantErr(t, err, xtc.ErrTooLarge); n != count {
			t.Fatalf("sent %d before the oversized one, want %d", n, count)
		}
		calls := 0
		for got := 0; got < count; got += n {
			n, err = b.RecvBatch(t.Context(), in[got:])
			check(t, err)
			calls++
		}
		if b.raw != nil && calls == count {
			t.Fatal("no call took more than one datagram")
		}
		for i, p := range in {
			if p.Addr != a.Addr() || p.Truncated != (i > room) || !bytes.Equal(p.Data[:p.N], noise(i)[:min(i, room)]) {
				t.Fatalf("datagram %d is %+v", i, p)
			}
		}
	})
}

func recvAll(tb testing.TB, c *PacketConn, batch []Packet) {
	for len(batch) > 0 {
		n, err := c.RecvBatch(tb.Context(), batch)
		if err != nil {
			tb.Fatal(err)
		}
		batch = batch[n:]
	}
}

func TestDatagramBatchesDoNotAllocate(t *testing.T) {
	if !poll.Supported {
		t.Skip("no batches on this system")
	}
	for _, network := range []string{"udp4", "udp6"} {
		c, ctx := udpSocket(t, network), t.Context()
		batch := slices.Repeat([]Packet{{Data: noise(64), Addr: c.Addr()}}, 32)
		if allocs := testing.AllocsPerRun(50, func() {
			n, err := c.SendBatch(ctx, batch)
			check(t, err)
			recvAll(t, c, batch[:n])
		}); allocs != 0 {
			t.Errorf("%s: %v allocations for a batch", network, allocs)
		}
	}
}

func TestDatagramWaitsAndMisuse(t *testing.T) {
	_, err := ListenPacket(t.Context(), "tcp", "")
	wantErr(t, err, xtc.ErrInvalid)
	eachPacketPath(t, func(t *testing.T, a, b *PacketConn) {
		other := netip.IPv6Loopback()
		if a.Addr().Addr().Is6() {
			other = netip.MustParseAddr("127.0.0.1")
		}
		for _, to := range []netip.AddrPort{{}, netip.AddrPortFrom(b.Addr().Addr(), 0), netip.AddrPortFrom(other, b.Addr().Port())} {
			wantErr(t, a.SendTo(t.Context(), nil, to), xtc.ErrInvalid)
		}
		_, err := b.RecvBatch(t.Context(), nil)
		wantErr(t, err, xtc.ErrInvalid)
		check(t, b.SetReadBuffer(1<<16))

		ctx := soon(t)
		_, _, err = b.RecvFrom(ctx, nil)
		wantErr(t, err, ctx.Err())
		check(t, a.SendTo(t.Context(), []byte("after"), b.Addr()))
		wantDatagram(t, b, a, []byte("after"))

		recv := func() error { _, _, err := b.RecvFrom(t.Context(), nil); return err }
		first, second := async(recv), async(recv)
		eventually(t, "two readers", func() bool {
			b.mu.Lock()
			defer b.mu.Unlock()
			return !b.sides[inbound].others.Empty()
		})
		check(t, b.Close())
		for _, err := range []error{<-first, <-second, b.SendTo(t.Context(), nil, a.Addr()), b.Close()} {
			wantErr(t, err, xtc.ErrClosed, net.ErrClosed)
		}
	})
}

func TestDatagramPump(t *testing.T) {
	eachPacketPath(t, func(t *testing.T, a, b *PacketConn) {
		in := newInbox(t)
		_, err := b.Pump(in.pid, 0)
		wantErr(t, err, xtc.ErrInvalid)
		_, err = b.Pump(proc.PID{}, 1)
		wantErr(t, err, xtc.ErrNoProc)
		sizes := []int{0, 5, 1500, 7, 9000, 1, 2, 3, 4, 5}
		if poll.Supported {
			sizes[1] = 40_000
		}
		for _, size := range sizes {
			check(t, a.SendTo(t.Context(), noise(size), b.Addr()))
		}
		stop, err := b.Pump(in.pid, 3)
		check(t, err)
		_, err = b.Pump(in.pid, 3)
		wantErr(t, err, xtc.ErrInvalid)
		_, _, err = b.RecvFrom(t.Context(), nil)
		wantErr(t, err, xtc.ErrInvalid)

		for _, size := range sizes[:4] {
			in.wantDatagram(t, b, a, noise(size))
		}
		eventually(t, "a full window", func() bool { return b.pump.waiting.Load() == 3 })
		stop()
		for _, size := range sizes[4:7] {
			in.wantDatagram(t, b, a, noise(size))
		}
		in.wantEmpty(t)
		wantDatagram(t, b, a, noise(sizes[7]))

		_, err = b.Pump(in.pid, 100)
		check(t, err)
		for _, size := range sizes[8:] {
			in.wantDatagram(t, b, a, noise(size))
		}
		check(t, b.Close())
		closed, _ := in.next().Value.(PacketClosed)
		wantErr(t, closed.Err, xtc.ErrClosed)
		in.wantEmpty(t)
	})
}

// Whenever a pump is stopped, and in whatever order they come, every datagram is received once.
func TestSimulatedDatagrams(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		server, err := ListenPacket(p, "udp", "db:53")
		check(t, err)
		defer server.Close()
		if _, err := ListenPacket(p, "udp", ":53"); err == nil {
			return fmt.Errorf("two sockets have %v", server.Addr())
		}
		client, err := ListenPacket(p, "udp", "")
		check(t, err)
		defer client.Close()

		sim.Partition(p, "db:53")
		check(t, client.SendTo(p, []byte{99}, server.Addr()))
		check(t, server.SendTo(p, []byte{99}, client.Addr()))
		sim.Heal(p, "db:53")
		_, err = client.Pump(p.Self(), 1) // ends with the process
		check(t, err)

		want, got, began := []byte{0, 1, 2, 3, 4, 5, 6, 7}, []byte{}, time.Now()
		for i := range want {
			check(t, client.SendTo(p, want[i:i+1], server.Addr()))
		}
		stop, err := server.Pump(p.Self(), 2)
		check(t, err)
		_ = p.Sleep(time.Duration(sim.Rand(p).IntN(1000)) * time.Millisecond)
		stop()
		for m, err := p.RecvTimeout(0); err == nil; m, err = p.RecvTimeout(0) {
			got = append(got, m.Bytes()...)
			m.Release()
		}
		if len(got) > 2 {
			return fmt.Errorf("%v came through a window of 2", got)
		}
		for room := []byte{0}; len(got) < len(want); got = append(got, room[0]) {
			if _, from, err := server.RecvFrom(p, room); err != nil || from != client.Addr() {
				return fmt.Errorf("from %v: %w", from, err)
			}
		}
		if slices.Sort(got); !bytes.Equal(got, want) || time.Since(began) < 50*time.Millisecond {
			return fmt.Errorf("got %v in %v", got, time.Since(began))
		}
		return nil
	}, sim.WithSeeds(50), sim.WithLeakCheck(), sim.WithNetLatency(time.Second), sim.WithDelays(0.2, time.Millisecond))
}

func BenchmarkDatagrams(b *testing.B) {
	for _, path := range []string{"batch", "portable"} {
		b.Run(path, func(b *testing.B) {
			c, ctx := udpSocket(b, "udp4"), b.Context()
			if path == "portable" {
				c.raw = nil
			}
			batch := slices.Repeat([]Packet{{Data: noise(64), Addr: c.Addr()}}, 64)
			for b.Loop() {
				_, err := c.SendBatch(ctx, batch)
				check(b, err)
				recvAll(b, c, batch)
			}
		})
	}
}
