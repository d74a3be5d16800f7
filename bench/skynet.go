package main

import "github.com/goxtc/goxtc/proc"

// Each leaf reports its own number and each other node the sum of its ten
// children's. The messages are bare integers.
func skynet() []workload {
	return []workload{{
		name: "skynet", about: "one process of a ten-way tree of 1,111,111 that sums to its root", unit: nanoseconds,
		size: 1_000_000,
		entries: []entry{
			{name: goxtc, run: onLoop(skynetHandlers)},
			{name: otp, erl: "skynet"},
			{name: channels, run: skynetChannels},
		},
		targets: []target{faster(final, goxtc, 1.7, channels)},
	}}
}

// treeSize returns the size of the largest full tree with at most n leaves.
func treeSize(n int) (leaves, nodes int) {
	for leaves, nodes = 1, 1; leaves*10 <= n; nodes += leaves {
		leaves *= 10
	}
	return leaves, nodes
}

type skynetNode struct {
	parent                     proc.PID
	number, leaves, sum, heard int
}

func startSkynet(p *proc.Proc, number, leaves int) error {
	n := &skynetNode{parent: p.Self(), number: number, leaves: leaves}
	return startAndWake(p, n.handle)
}

func (n *skynetNode) handle(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	switch b := m.Bytes(); {
	case len(b) > 0:
		n.sum += getCount(b)
		if n.heard++; n.heard < 10 {
			return nil
		}
	case n.leaves == 1:
		n.sum = n.number
	default:
		for i := range 10 {
			if err := startSkynet(p, n.number+i*n.leaves/10, n.leaves/10); err != nil {
				return err
			}
		}
		return nil
	}
	var sum [8]byte
	setCount(sum[:], n.sum)
	if err := p.Send(n.parent, sum[:]); err != nil {
		return err
	}
	return proc.ErrDone
}

func skynetHandlers(p *proc.Proc, r *round) error {
	leaves, nodes := treeSize(r.n)
	r.start()
	if err := startSkynet(p, 0, leaves); err != nil {
		return err
	}
	m, err := p.Recv()
	if err != nil {
		return err
	}
	defer m.Release()
	r.stop(nodes)
	return check("sum", getCount(m.Bytes()), leaves*(leaves-1)/2)
}

func skynetGoroutine(parent chan<- int, number, leaves int) {
	if leaves == 1 {
		parent <- number
		return
	}
	children := make(chan int, 10)
	for i := range 10 {
		go skynetGoroutine(children, number+i*leaves/10, leaves/10)
	}
	sum := 0
	for range 10 {
		sum += <-children
	}
	parent <- sum
}

func skynetChannels(r *round) error {
	leaves, nodes := treeSize(r.n)
	root := make(chan int, 1)
	r.start()
	go skynetGoroutine(root, 0, leaves)
	sum := <-root
	r.stop(nodes)
	return check("sum", sum, leaves*(leaves-1)/2)
}
