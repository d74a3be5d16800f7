package main

// The count is of the whole OS process, so the bounds allow one allocation in a
// thousand operations for filling pools and starting workers.
func allocations() []workload {
	const (
		send, sendFunc, sendOwned = goxtc + " Send", goxtc + " Send, Func", goxtc + " SendOwned"
		plain, inline             = goxtc + " Call", goxtc + " Call, Inline"
		slack                     = 0.001
	)
	return []workload{{
		name: "allocations", about: "heap allocations for each round trip, owned hop or call", unit: allocsEach,
		size: 200_000,
		entries: []entry{
			{name: send, run: pingpongHandlers(1)},
			{name: sendFunc, run: onLoop(pingpongFuncs)},
			{name: sendOwned, run: ownedHops(4 << 10)},
			{name: plain, run: callServer(false)},
			{name: inline, run: callServer(true)},
		},
		targets: []target{
			atMost(send, slack), atMost(sendFunc, slack), atMost(sendOwned, slack),
			atMost(plain, 1+slack), atMost(inline, 1+slack),
		},
	}}
}
