package main

import (
	"fmt"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
)

const (
	fanoutMembers = 1000
	fanoutBurst   = 32
)

// After each burst the sender waits until every member has reported the sum of
// the counts in it, which checks the deliveries and bounds the backlog.
func fanout() []workload {
	return []workload{{
		name: "fanout", about: "a delivery to one of a group's 1,000 members", unit: nanoseconds,
		size: 20 * fanoutBurst * fanoutMembers,
		entries: []entry{
			{name: goxtc, run: onLoop(fanoutGroup)},
			{name: otp, erl: fmt.Sprint("fanout ", fanoutMembers, fanoutBurst)},
			{name: channels, run: fanoutChannels},
		},
		targets: []target{faster(final, goxtc, 4, otp)},
	}}
}

func broadcast(r *round, send func(payload) error, report func() (int, error)) error {
	bursts := max(1, r.n/fanoutBurst/fanoutMembers)
	b := newPayload(0)
	r.start()
	for range bursts {
		for i := range fanoutBurst {
			setCount(b[:], i+1)
			if err := send(b); err != nil {
				return err
			}
		}
		for range fanoutMembers {
			sum, err := report()
			if err == nil {
				err = check("sum", sum, fanoutBurst*(fanoutBurst+1)/2)
			}
			if err != nil {
				return err
			}
		}
	}
	r.stop(bursts * fanoutBurst * fanoutMembers)
	return nil
}

func fanoutMember() proc.Handler {
	sum := 0
	return func(p *proc.Proc, m proc.Msg) error {
		defer m.Release()
		b := m.Bytes()
		count := getCount(b)
		if sum += count; count < fanoutBurst {
			return nil
		}
		setCount(b, sum)
		sum = 0
		return p.Send(m.From, b[:8])
	}
}

func fanoutGroup(p *proc.Proc, r *round) error {
	group := pg.Named(p.Loop(), "members")
	for range fanoutMembers {
		pid, err := fanoutMember().Start(p, proc.WithLink())
		if err == nil {
			err = group.Join(pid)
		}
		if err != nil {
			return err
		}
	}
	return broadcast(r, func(b payload) error {
		return check("number sent", group.Send(p, b[:]).Sent, fanoutMembers)
	}, func() (int, error) {
		m, err := p.Recv()
		if err != nil {
			return 0, err
		}
		defer m.Release()
		return getCount(m.Bytes()), nil
	})
}

func fanoutChannels(r *round) error {
	members := make([]chan payload, fanoutMembers)
	reports := make(chan int, fanoutMembers)
	for i := range members {
		members[i] = make(chan payload, fanoutBurst)
		go func() {
			sum := 0
			for b := range members[i] {
				count := getCount(b[:])
				if sum += count; count == fanoutBurst {
					reports <- sum
					sum = 0
				}
			}
		}()
	}
	return broadcast(r, func(b payload) error {
		for _, member := range members {
			member <- b
		}
		return nil
	}, func() (int, error) { return <-reports, nil })
}
