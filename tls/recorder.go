package xtls

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"

	"golang.org/x/crypto/cryptobyte"

	"github.com/goxtc/goxtc/internal/ktls"
)

// maxMessage bounds a handshake message with its header, as crypto/tls does.
const maxMessage = 4 + 1<<16

// A recorder gathers from one handshake what crypto/tls has no call for: the secrets,
// the hellos and the last record.
type recorder struct {
	kernel *kernel // that is to take over

	in, out        records
	client, server []byte // the traffic secrets of TLS 1.3
	master         []byte // of TLS 1.2

	// A resumed TLS 1.2 handshake logs no secret, which must then come from the session.
	session *tls.SessionState
	configs []*tls.Config // one of which may have issued its ticket
}

// watch returns a copy of cfg that reports to t.
func (t *recorder) watch(cfg *tls.Config, client bool) *tls.Config {
	mine := cfg.Clone()
	mine.KeyLogWriter = keyLog{t, cfg.KeyLogWriter}
	if client {
		if cfg.ClientSessionCache != nil {
			mine.ClientSessionCache = sessionCache{cfg.ClientSessionCache, t}
		}
		return mine
	}
	t.configs = append(t.configs, mine)
	if cfg.UnwrapSession != nil {
		mine.UnwrapSession = func(ticket []byte, cs tls.ConnectionState) (_ *tls.SessionState, err error) {
			t.session, err = cfg.UnwrapSession(ticket, cs)
			return t.session, err
		}
	}
	if cfg.GetConfigForClient != nil {
		mine.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := cfg.GetConfigForClient(hello)
			if chosen == nil || err != nil {
				return nil, err
			}
			return t.watch(chosen, false), nil
		}
	}
	return mine
}

type keyLog struct {
	*recorder
	user io.Writer // or nil
}

func (l keyLog) Write(line []byte) (int, error) {
	defer clear(line) // crypto/tls made it for this call alone
	if fields := bytes.Fields(line); len(fields) == 3 {
		switch string(fields[0]) {
		case "CLIENT_TRAFFIC_SECRET_0":
			l.client = unhex(fields[2])
		case "SERVER_TRAFFIC_SECRET_0":
			l.server = unhex(fields[2])
		case "CLIENT_RANDOM":
			l.master = unhex(fields[2])
		}
	}
	if l.user != nil {
		return l.user.Write(line)
	}
	return len(line), nil
}

func unhex(text []byte) []byte {
	b, _ := hex.AppendDecode(nil, text) // a short secret is refused later
	return b
}

type sessionCache struct {
	tls.ClientSessionCache
	recorder *recorder
}

func (c sessionCache) Get(key string) (*tls.ClientSessionState, bool) {
	s, ok := c.ClientSessionCache.Get(key)
	if ok && s != nil {
		_, c.recorder.session, _ = s.ResumptionState() // without one, the kernel stays off
	}
	return s, ok
}

// keys returns the keys of each direction, at the next record.
func (t *recorder) keys(cs tls.ConnectionState, client bool) (send, recv *ktls.Keys, err error) {
	if cs.Version == tls.VersionTLS13 {
		var other error
		send, err = ktls.New13(cs.CipherSuite, t.client)
		recv, other = ktls.New13(cs.CipherSuite, t.server)
		err = errors.Join(err, other)
	} else {
		send, recv, err = t.keys12(cs, client)
	}
	if !client {
		send, recv = recv, send
	}
	if err != nil {
		return send, recv, err
	}
	// In TLS 1.3 the last record is under these keys only if it is a server's ticket.
	// In TLS 1.2 it is Finished, which proves them right.
	found, err := send.Follow(t.out.last, t.out.count)
	if err == nil && cs.Version != tls.VersionTLS13 {
		if recv.Seq = 1; !found {
			err = errors.New("the session's keys could not be recovered")
		}
	}
	return send, recv, err
}

func (t *recorder) keys12(cs tls.ConnectionState, isClient bool) (client, server *ktls.Keys, err error) {
	clientHello, serverHello := t.in.hello, t.out.hello
	if isClient {
		clientHello, serverHello = serverHello, clientHello
	}
	if cs.DidResume {
		for i := len(t.configs) - 1; i >= 0 && t.session == nil; i-- {
			t.session, _ = t.configs[i].DecryptTicket(helloTicket(clientHello), cs)
		}
		t.master = sessionSecret(t.session)
	}
	return ktls.New12(cs.CipherSuite, t.master, helloRandom(clientHello), helloRandom(serverHello))
}

func (t *recorder) clear() {
	clear(t.client)
	clear(t.server)
	clear(t.master)
	*t = recorder{} // the Config refers to it for as long as the connection lasts
}

// sessionSecret reads the secret that follows a session's version, role, suite and
// time. crypto/tls may change that encoding, so the result has to be checked.
func sessionSecret(s *tls.SessionState) []byte {
	if s == nil {
		return nil
	}
	encoded, _ := s.Bytes()
	defer clear(encoded)
	var secret cryptobyte.String
	if in := cryptobyte.String(encoded); in.Skip(2+1+2+8) && in.ReadUint8LengthPrefixed(&secret) {
		return bytes.Clone(secret)
	}
	return nil
}

// A hello starts with its type, length and version, and then the random.
const randomStart, randomEnd = 6, 38

func helloRandom(hello []byte) []byte {
	if len(hello) < randomEnd {
		return nil
	}
	return hello[randomStart:randomEnd]
}

// helloTicket returns the session ticket in a ClientHello, or nil.
func helloTicket(hello []byte) []byte {
	const sessionTicket = 35
	in := cryptobyte.String(hello)
	var field, extensions cryptobyte.String
	ok := in.Skip(randomEnd) && in.ReadUint8LengthPrefixed(&field) && in.ReadUint16LengthPrefixed(&field) &&
		in.ReadUint8LengthPrefixed(&field) && in.ReadUint16LengthPrefixed(&extensions)
	for kind := uint16(0); ok && extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&field); {
		if kind == sessionTicket {
			return field
		}
	}
	return nil
}

// records follows the records of one direction.
type records struct {
	last  []byte // with its header; it may be unfinished
	count int
	hello []byte // starts with the first handshake message
}

// missing returns how much the last record, or its header, lacks.
func (r *records) missing() int {
	if len(r.last) < ktls.HeaderLen {
		return ktls.HeaderLen - len(r.last)
	}
	return ktls.HeaderLen + int(binary.BigEndian.Uint16(r.last[3:])) - len(r.last)
}

// wanted returns how much may be read without passing the end of a record, and
// so without taking bytes that are the kernel's.
func (r *records) wanted() int {
	if n := r.missing(); n > 0 {
		return n
	}
	return ktls.HeaderLen
}

func (r *records) add(p []byte) {
	for len(p) > 0 {
		if r.missing() == 0 {
			r.last = r.last[:0]
		}
		n := min(len(p), r.missing())
		r.last, p = append(r.last, p[:n]...), p[n:]
		if r.missing() > 0 {
			continue
		}
		r.count++
		if r.last[0] == ktls.Handshake && len(r.hello) < min(messageLen(r.hello), maxMessage) {
			r.hello = append(r.hello, r.last[ktls.HeaderLen:]...)
		}
	}
}

// messageLen returns the size of the handshake message that b starts, or of its
// header if b is shorter than that.
func messageLen(b []byte) int {
	if len(b) < 4 {
		return 4
	}
	return 4 + int(binary.BigEndian.Uint32(b)&0xffffff)
}
