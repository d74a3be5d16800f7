// Package ktls derives TLS record keys and hands them to the Linux kernel.
package ktls

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

// The types of record.
const (
	ChangeCipherSpec = 20
	Alert            = 21
	Handshake        = 22
	Data             = 23
)

const (
	HeaderLen  = 5
	MaxPayload = 1 << 14

	nonceLen = 12
	saltLen  = 4 // the fixed part of a GCM nonce in TLS 1.2
	tagLen   = 16
)

type suite struct {
	keyLen int
	chacha bool
	hash   func() hash.Hash
}

func suiteOf(id uint16) (suite, error) {
	switch id {
	case tls.TLS_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256:
		return suite{16, false, sha256.New}, nil
	case tls.TLS_AES_256_GCM_SHA384, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384:
		return suite{32, false, sha512.New384}, nil
	case tls.TLS_CHACHA20_POLY1305_SHA256,
		tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256:
		return suite{32, true, sha256.New}, nil
	}
	return suite{}, fmt.Errorf("%s is not an AEAD suite: %w", tls.CipherSuiteName(id), errors.ErrUnsupported)
}

// Keys protect one direction of a connection.
type Keys struct {
	Seq uint64 // of the next record

	suite
	tls13  bool
	key    [32]byte
	iv     [nonceLen]byte
	secret []byte // TLS 1.3 only
}

// Format keeps k out of anything that is printed.
func (k *Keys) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("ktls.Keys")) }

// Clear erases k, which may be nil.
func (k *Keys) Clear() {
	if k != nil {
		clear(k.secret)
		*k = Keys{}
	}
}

// New13 expands a TLS 1.3 traffic secret (RFC 8446, section 7.3).
func New13(suiteID uint16, secret []byte) (*Keys, error) {
	s, err := suiteOf(suiteID)
	if err != nil {
		return nil, err
	}
	if len(secret) != s.hash().Size() {
		return nil, errors.New("the handshake gave no traffic secret")
	}
	k := &Keys{suite: s, tls13: true, secret: slices.Clone(secret)}
	return k, k.expand()
}

// Update moves k to the next generation, as a KeyUpdate asks.
func (k *Keys) Update() error {
	if !k.tls13 {
		return errors.New("no traffic secret to update")
	}
	k.Seq = 0
	return errors.Join(k.derive(k.secret, "traffic upd"), k.expand())
}

func (k *Keys) expand() error {
	return errors.Join(k.derive(k.key[:k.keyLen], "key"), k.derive(k.iv[:], "iv"))
}

// derive is HKDF-Expand-Label with no context.
func (k *Keys) derive(dst []byte, label string) error {
	label = "tls13 " + label
	info := string([]byte{0, byte(len(dst)), byte(len(label))}) + label + "\x00"
	out, err := hkdf.Expand(k.hash, k.secret, info, len(dst))
	copy(dst, out)
	clear(out)
	return err
}

// New12 expands a TLS 1.2 master secret (RFC 5246, section 6.3).
func New12(suiteID uint16, master, clientRandom, serverRandom []byte) (client, server *Keys, err error) {
	s, err := suiteOf(suiteID)
	if err != nil {
		return nil, nil, err
	}
	ivLen := saltLen
	if s.chacha {
		ivLen = nonceLen
	}
	seed := slices.Concat([]byte("key expansion"), serverRandom, clientRandom)
	mac := hmac.New(s.hash, master)
	block := make([]byte, 0, 96) // a whole number of either hash, and enough for any suite
	for a := seed; len(block) < cap(block); {
		mac.Reset()
		mac.Write(a)
		a = mac.Sum(nil)
		mac.Reset()
		mac.Write(a)
		mac.Write(seed)
		block = mac.Sum(block)
	}
	defer clear(block)
	client, server = &Keys{suite: s}, &Keys{suite: s}
	rest := block
	for _, dst := range [][]byte{client.key[:s.keyLen], server.key[:s.keyLen], client.iv[:ivLen], server.iv[:ivLen]} {
		rest = rest[copy(dst, rest):]
	}
	return client, server, nil
}

func (k *Keys) aead() (cipher.AEAD, error) {
	if k.chacha {
		return chacha20poly1305.New(k.key[:])
	}
	block, err := aes.NewCipher(k.key[:k.keyLen])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

func (k *Keys) nonce(seq uint64) []byte {
	nonce := binary.BigEndian.AppendUint64(make([]byte, saltLen, nonceLen), seq)
	subtle.XORBytes(nonce, nonce, k.iv[:])
	return nonce
}

// Follow looks among the first n sequence numbers for the one with which k
// protected record. If there is one, k carries on after it.
func (k *Keys) Follow(record []byte, n int) (found bool, err error) {
	aead, err := k.aead()
	if err != nil || len(record) < HeaderLen+tagLen {
		return false, err
	}
	for seq := range uint64(n) {
		nonce, extra, body := k.nonce(seq), record[:HeaderLen], record[HeaderLen:]
		if !k.tls13 {
			if !k.chacha {
				body = body[copy(nonce[saltLen:], body):]
			}
			extra = append(binary.BigEndian.AppendUint64(nil, seq), record[:3]...)
			extra = binary.BigEndian.AppendUint16(extra, uint16(len(body)-tagLen))
		}
		if plain, err := aead.Open(nil, nonce, body, extra); err == nil {
			clear(plain)
			k.Seq = seq + 1
			return true, nil
		}
	}
	return false, nil
}

// Seal appends to dst the next TLS 1.3 records, which carry payload.
func (k *Keys) Seal(dst []byte, kind byte, payload []byte) ([]byte, error) {
	aead, err := k.aead()
	if err != nil {
		return nil, err
	}
	for part := range slices.Chunk(payload, MaxPayload) {
		header := binary.BigEndian.AppendUint16([]byte{Data, 3, 3}, uint16(len(part)+1+tagLen))
		dst = aead.Seal(append(dst, header...), k.nonce(k.Seq), append(slices.Clip(part), kind), header)
		k.Seq++
	}
	return dst, nil
}
