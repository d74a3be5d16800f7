package node_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// These tests write the format by hand.

func num(n uint64) string    { return string(binary.AppendUvarint(nil, n)) }
func field(s string) string  { return num(uint64(len(s))) + s }
func framed(s string) string { return string(binary.BigEndian.AppendUint32(nil, uint32(len(s)))) + s }

var goodHello = "XTCN\x02\x02\x00" + "peer-id." + "its-loop" + string(make([]byte, 8)) + num(1) + num(1e10) + num(16<<20) + field("raw") + field("cbor") + field("")

const (
	toServer = "\x02\x01" // the reader's first process
	fromPeer = "\x01\x05"
	bye      = "\x0f\x00"
)

func sendOf(name, value string) string {
	return "\x01" + toServer + fromPeer + "\x00" + field(name) + num(uint64(len(value))) + "\x00" + value
}

func callOf(id uint64, name, value string) string {
	return "\x02" + toServer + fromPeer + num(id) + "\x00\x00\x00" + field(name) + "\x00" + num(uint64(len(value))) + "\x00" + value
}

func downOf(reason string) string { return "\x07" + fromPeer + "\x00" + field(reason) }

// feed gives input to a node with a server, a call and a monitor that wait on the peer, and
// a link to another node. It returns why the handshake failed or the link ended.
func feed(t *testing.T, p *proc.Proc, input string) error {
	c := usual
	c.MaxFrame = 1 << 20
	victim := siteOn(lt.New(t, xtc.WithWorkers(1)), c)
	lt.Equal(t, victim.Export(victim.start(t, server(hang))).Serial, 1)
	bystander, _ := join(t, siteOn(p.Loop(), usual), victim)

	ours, theirs := net.Pipe()
	go io.Copy(io.Discard, ours) //nolint:errcheck // it ends with the pipe
	ready := make(chan struct{})
	go func() {
		defer ours.Close()
		first := len(input)
		if first >= 4 {
			first = int(min(uint64(first), 4+uint64(binary.BigEndian.Uint32([]byte(input[:4])))))
		}
		if _, err := io.WriteString(ours, input[:first]); err == nil && first < len(input) {
			<-ready
			_, _ = io.WriteString(ours, input[first:])
			synctest.Wait()
		}
	}()
	link, err := victim.Accept(p, xnet.Wrap(theirs))
	if err != nil {
		close(ready)
	} else {
		peer := victim.Import(node.Ref{Node: link.Peer().ID, Serial: 5})
		p.Monitor(peer)
		f := mirror.Go(p, peer, parcel{})
		close(ready)
		err = link.Wait(p)
		lt.Is(t, err, xtc.ErrNodeDown)
		lt.Recv[proc.Down](t, p)
		ctx, cancel := context.WithTimeout(p, lt.Patience)
		defer cancel()
		_, _ = f.Wait(ctx)
		lt.OK(t, ctx.Err())
	}
	works(t, p, bystander.sees(victim, victim.start(t, server(nil))))
	return err
}

func TestBadInputClosesOnlyThatLink(t *testing.T) {
	after := func(records string) string { return framed(goodHello) + framed(records) }
	deep := strings.Repeat("\x81", 101) + "\x00"
	exits := strings.Repeat(field("x")+"\x03\x00\x00", 4) + field("x")
	for _, c := range []struct {
		input string
		want  error
		text  string
	}{
		{after(sendOf("int", "\x01") + callOf(1, "double", "\x01") + bye), xtc.ErrClosed, "by the peer"},
		{framed(goodHello+"from a later version") + framed(bye), xtc.ErrClosed, "by the peer"},

		{framed("XTCN\x01\x04"+goodHello[6:]) + framed(bye), xtc.ErrClosed, "by the peer"},
		{framed("XTCN\x01\x01" + goodHello[6:]), node.ErrRefused, "versions 1 to 1"},
		{framed("XTCN\x03\x04" + goodHello[6:]), node.ErrRefused, "versions 3 to 4"},
		{framed("SSH-2.0-OpenSSH"), node.ErrProtocol, "does not begin a handshake"},
		{"GET / HTTP/1.1\r\n\r\n", xtc.ErrTooLarge, "handshake"},
		{framed(goodHello[:20]), node.ErrProtocol, "runs past"},
		{framed(strings.Replace(goodHello, num(1e10), num(1), 1)), node.ErrProtocol, "out of range"},
		{framed(goodHello)[:20], io.ErrUnexpectedEOF, "handshake"},

		{framed(goodHello) + framed(sendOf("int", "\x01"))[:8], io.ErrUnexpectedEOF, `"raw"`},
		{after("\x0e"), io.EOF, "the connection ended"},
		{framed(goodHello) + "\xff\xff\xff\xff", xtc.ErrTooLarge, "limit"},
		{after(strings.Repeat("\x0e", 1<<20+1)), xtc.ErrTooLarge, "limit 1048576"},
		{after("\x63"), node.ErrProtocol, "kind 99"},
		{after("\x06\x09"), node.ErrProtocol, "a PID of kind 9"},
		{after("\x06\x02" + strings.Repeat("\xff", 11)), node.ErrProtocol, "too long"},
		{after(sendOf(strings.Repeat("n", 1025), "")), node.ErrProtocol, "limit 1024"},
		{after("\x01" + toServer + fromPeer + "\x00\x00\x00" + num(1<<62)), node.ErrProtocol, "runs past"},
		{after("\x02" + toServer + fromPeer + "\x01\x00\x00\x00\x00" + num(65)), node.ErrProtocol, "limit 64"},
		{after(sendOf("parcel", deep)), node.ErrProtocol, "nested"},
		{after(callOf(1, "mirror", deep)), node.ErrProtocol, "nested"},
		{after("\x03\x01\x00\x00" + num(uint64(len(deep))) + "\x00" + deep), node.ErrProtocol, "nested"},
		{after(sendOf("[]string", "\x9a\x7f\xff\xff\xff")), node.ErrProtocol, "number of elements"},
		{after(sendOf("[]byte", "\x5a\x7f\xff\xff\xff")), node.ErrProtocol, "unexpected EOF"},
		{after(sendOf("[]string", "\x9f\xff")), node.ErrProtocol, "indefinite"},
		{after("\x02" + toServer + fromPeer + "\x01\x01\x00\x00" + field("run") + "\x00\x00\x00" + callOf(1, "double", "\x01")), node.ErrProtocol, "open already"},
		{after("\x03\x01\x07\x00\x00\x00"), node.ErrProtocol, "outcome 7"},
		{after("\x0b" + toServer + "\x00"), node.ErrProtocol, "no reason"},
		{after("\x07" + fromPeer + "\x01\x00"), node.ErrProtocol, "no reason"},
		{after(downOf(exits)), node.ErrProtocol, "too deep"},
		{after(downOf(field("x") + strings.Repeat("\x01"+field("boom"), 99))), node.ErrProtocol, "too many parts"},
		{after("\x14" + fromPeer + "\x01" + field("m") + field("-1")), node.ErrProtocol, "a count of lost mail"},
		{after("\x10\x00\x00"), node.ErrProtocol, "an origin with no node"},
		{after("\x10\x00" + fromPeer + sendOf("parcel", deep) + bye), xtc.ErrClosed, "by the peer"},
		{after("\x10\x00" + fromPeer + "\x0e" + sendOf("parcel", deep)), node.ErrProtocol, "nested"},
		{after("\x0d" + toServer + toServer + "\x01\x01"), node.ErrProtocol, "a signal from"},
	} {
		t.Run(c.text, func(t *testing.T) {
			bubble(t, func(t *testing.T, p *proc.Proc) {
				err := feed(t, p, c.input)
				lt.Is(t, err, c.want)
				says(t, err, c.text)
			})
		})
	}
}

func TestASilentHandshakeTimesOut(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		s := siteOn(p.Loop(), usual)
		for _, half := range []func(context.Context, node.Conn) (*node.Link, error){s.Accept, s.Connect} {
			a, b := pipe()
			lt.Is(t, errOf(half(p, a)), context.DeadlineExceeded)
			lt.Is(t, errOf(b.RecvFrame(p)), io.EOF)
			b.Close()
		}
	})
}

func fuzz(f *testing.F, seeds []string, wrap func(string) string) {
	for _, s := range seeds {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, input string) {
		bubble(t, func(t *testing.T, p *proc.Proc) { _ = feed(t, p, wrap(input)) })
	})
}

func FuzzHello(f *testing.F) { fuzz(f, []string{goodHello, "XTCN\x01\x01\x01"}, framed) }

func FuzzRecords(f *testing.F) {
	pids := "\xa2\x63Who\x68xtc1.5.1\x65Index\xa1\x68xtc1.5.2\x68xtc1.0.0"
	seeds := slices.Concat(node.SampleRecords(), []string{sendOf("parcel", pids), callOf(1, "mirror", pids), callOf(1, "$whereis", "\x61s")})
	fuzz(f, append(seeds, strings.Join(seeds, "")), func(s string) string { return framed(goodHello) + framed(s) })
}

func FuzzReason(f *testing.F) {
	fuzz(f, []string{field("boom") + "\x01" + field("boom"), field("x") + "\x02\x01v\x01s\x03\x03peer-id.\x05\x01" + field("y")}, func(s string) string {
		return framed(goodHello) + framed("\x03\x01\x00"+field(s)+"\x00\x00"+downOf(s))
	})
}
