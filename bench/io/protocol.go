package main

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"time"
)

const (
	version = 0x78696f01 // "xio", 1

	prefixLen = 4
	maxSize   = 16 << 20
	maxBudget = time.Minute
	// A connection that outlasts its budget by this much has hung.
	patience = time.Minute
	// So many frames at the start are sent singly, and each answered with a byte.
	probes = 3
)

// A request starts every connection to the sink, big-endian. The sink answers
// with its certificate, as a frame, and then does as Job says.
type request struct {
	Version uint32
	Job     job
	Size    uint32 // of a payload
	Budget  time.Duration
	Round   uint64
}

type job uint32

const (
	swallow     job = iota // answer the probes, read to the end, and keep a receipt
	swallowTLS             // the same under TLS
	swallowOnly            // the same with no probes
	feed                   // send frames for Budget
	report                 // send the latest receipt
)

// A receipt is what the sink got in a round.
type receipt struct {
	Round uint64
	Bytes int64
	CRC   uint32
}

func (r *receipt) Write(p []byte) (int, error) {
	r.Bytes += int64(len(p))
	r.CRC = crc32.Update(r.CRC, crc32.MakeTable(crc32.Castagnoli), p)
	return len(p), nil
}

// A message is the frame that a round sends over and over.
type message struct {
	frame []byte
	file  *os.File // holds the payload
}

func (m *message) payload() []byte { return m.frame[prefixLen:] }

// newFrame gives the same bytes on both hosts.
func newFrame(size int) []byte {
	frame := make([]byte, prefixLen+size)
	binary.BigEndian.PutUint32(frame, uint32(size))
	_, _ = rand.NewChaCha8([32]byte{}).Read(frame[prefixLen:]) // never fails
	return frame
}
