package main

import (
	"errors"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func owned() []workload {
	const small, large = goxtc + " 64 B", goxtc + " 1 MiB"
	hops := workload{
		name: "owned", about: "a SendOwned hop between two Handlers", unit: nanoseconds,
		entries: []entry{{name: small, run: ownedHops(64)}, {name: large, run: ownedHops(1 << 20)}},
		targets: []target{within(large, 1.2, small)},
	}
	moves := workload{
		name: "owned-move", about: "a message, moved or copied, whose producer writes every byte", unit: nanoseconds,
	}
	for _, s := range []struct {
		name   string
		size   int
		libxtc float64
	}{{"64 B", 64, 1}, {"4 KiB", 4 << 10, 4.2}, {"64 KiB", 64 << 10, 10}, {"1 MiB", 1 << 20, 7.9}} {
		moved, copied := goxtc+" move "+s.name, goxtc+" copy "+s.name
		moves.entries = append(moves.entries,
			entry{name: moved, run: produce(s.size, true)}, entry{name: copied, run: produce(s.size, false)})
		moves.targets = append(moves.targets, faster(libxtc, moved, s.libxtc, copied))
	}
	return []workload{hops, moves}
}

// ownedHops passes one buffer to and fro, and checks that its bytes never moved.
func ownedHops(size int) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) (err error) {
		buf := xtc.Alloc(size)
		setCount(buf.Bytes(), r.n)
		origin := &buf.Bytes()[0]
		done := make(chan error, 1)
		var pair [2]proc.PID
		for i := range pair {
			pair[i], err = proc.Handler(func(p *proc.Proc, m proc.Msg) error {
				b := m.Bytes()
				if hop(b) {
					return p.SendOwned(pair[1-i], m.Buf)
				}
				defer m.Release()
				if &b[0] != origin {
					return errors.New("the buffer was copied")
				}
				return finish(done, check("length", len(b), size))
			}).Start(p, proc.WithLink())
			if err != nil {
				return err
			}
		}
		r.start()
		if err := p.SendOwned(pair[0], buf); err != nil {
			return err
		}
		return r.await(p, done, 1, r.n)
	})
}

// produceBurst is how many messages the producer sends for each acknowledgement.
const produceBurst = 8

// fill writes all of b as fast as memory allows, with seq at both ends.
func fill(b []byte, seq int) []byte {
	clear(b)
	setCount(b, seq)
	setCount(b[len(b)-8:], seq)
	return b
}

func consumer(size int) proc.Handler {
	seq := 0
	return func(p *proc.Proc, m proc.Msg) error {
		defer m.Release()
		if b := m.Bytes(); len(b) != size || getCount(b) != seq || getCount(b[size-8:]) != seq {
			return errors.New("a message is damaged or out of order")
		}
		if seq++; seq%produceBurst == 0 {
			return p.Send(m.From, nil)
		}
		return nil
	}
}

func produce(size int, move bool) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		to, err := consumer(size).Start(p, proc.WithLink())
		if err != nil {
			return err
		}
		total := max(1, r.n/produceBurst) * produceBurst
		done := make(chan error, 1)
		scratch, seq := make([]byte, size), 0
		producer, err := proc.Handler(func(p *proc.Proc, ack proc.Msg) (err error) {
			ack.Release()
			if seq == total {
				return finish(done, nil)
			}
			for end := seq + produceBurst; seq < end && err == nil; seq++ {
				if move {
					buf := xtc.AllocUncleared(size)
					fill(buf.Bytes(), seq)
					err = p.SendOwned(to, buf)
				} else {
					err = p.Send(to, fill(scratch, seq))
				}
			}
			return err
		}).Start(p, proc.WithLink())
		if err != nil {
			return err
		}
		r.start()
		if err := p.Send(producer, nil); err != nil {
			return err
		}
		return r.await(p, done, 1, total)
	})
}
