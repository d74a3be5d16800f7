package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	kaka "github.com/goxtc/goxtc/examples/internal/kaka/client"
	"github.com/goxtc/goxtc/examples/internal/kaka/server"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	partitions = 4
	// Kaka deletes nothing and rereads its log at each restart, so a run of over
	// ten minutes slows down to keep to this. It makes about 60 MB.
	maxRecords = 600_000
)

var be = binary.BigEndian

func newKaka(p plan, dir string) *service {
	const usual = 100
	logs := &victim{kind: "store", gap: 2 * time.Second}
	for i := range partitions {
		logs.names = append(logs.names, "kaka.partition."+strconv.Itoa(i))
	}
	s := &service{
		name: "kaka", usual: usual, pace: max(paceOf(usual), p.length/(maxRecords/clients)),
		request: []byte{0, 0, 0, 12, 1, 'F', 15: 0}, // a fetch from the start of partition 0
		victims: victims("kaka.listener", logs, &victim{kind: "lock", names: []string{"kaka.lock"}, gap: 10 * time.Second}),
	}
	s.listen = func(ctx context.Context) (*xnet.Listener, sup.Tree, error) {
		ln, err := server.Listen(ctx, loopback,
			xnet.WithIdleTimeout(p.limit()), xnet.WithReadTimeout(p.limit()), xnet.WithWriteTimeout(p.limit()))
		tree := server.Tree(server.Config{Listener: ln, Dir: dir, Partitions: partitions, SegmentSize: 1 << 20})
		tree.MaxBackoff = 2 * tree.MinBackoff // or a short round would be all pauses
		return ln, tree, err
	}
	producers := make([]producer, clients)
	for i := range producers {
		producers[i].id = uint32(i)
		s.clients = append(s.clients, &producers[i])
	}
	s.verify = func(ctx context.Context, addr string) error { return verifyLog(ctx, addr, producers) }
	return s
}

// A producer sends each of its numbered records until it is acknowledged.
type producer struct {
	*kaka.Client
	id, acked uint32
}

func record(id, number uint32) []byte {
	tag, size := uint64(id)<<32|uint64(number), int(number%128)
	if number == 0 {
		size = 32 << 10 // so that a stalled client's fetches soon fill its socket
	}
	return append(be.AppendUint64(nil, tag), pattern(tag, size)...)
}

func (c *producer) dial(addr string) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c.Client, err = kaka.Dial(ctx, addr)
	return err
}

// ask reads one record in 16 back, from the index that it was given.
func (c *producer) ask(rng *rand.Rand) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	partition, sent := uint16(c.id%partitions), record(c.id, c.acked)
	index, err := c.Produce(ctx, partition, sent)
	if err != nil {
		return err
	}
	if c.acked++; rng.IntN(16) > 0 {
		return nil
	}
	got, _, err := c.Fetch(ctx, partition, index)
	if errors.Is(err, xtc.ErrInvalid) || err == nil && (len(got) == 0 || !bytes.Equal(got[0], sent)) {
		return fmt.Errorf("%w: record %d of partition %d", errLost, index, partition)
	}
	return err
}

// verifyLog reads every record. One may be there twice, but none may be missing.
func verifyLog(ctx context.Context, addr string, producers []producer) error {
	c, err := kaka.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer c.Close()
	found := map[uint32]uint32{}
	for partition := range uint16(partitions) {
		for index, end := uint64(0), uint64(1); index < end; {
			var records [][]byte
			if records, end, err = c.Fetch(ctx, partition, index); err != nil {
				return err
			}
			for _, r := range records {
				if len(r) < 8 || !bytes.Equal(r, record(be.Uint32(r), be.Uint32(r[4:]))) {
					return fmt.Errorf("%w: nobody sent record %d of partition %d", errLost, index, partition)
				}
				if id := be.Uint32(r); be.Uint32(r[4:]) == found[id] {
					found[id]++
				}
				index++
			}
		}
	}
	for _, p := range producers {
		if found[p.id] < p.acked {
			return fmt.Errorf("%w: the log lacks record %d of the %d from producer %d", errLost, found[p.id], p.acked, p.id)
		}
	}
	return nil
}
