package main

func scaling() []workload {
	const one, two = " 1 core", " 2 cores"
	return []workload{{
		name: "scaling", about: "a round trip in one of 1,000 independent pairs", unit: nanoseconds,
		entries: []entry{
			{name: goxtc + one, run: pingpongHandlers(1000), cores: 1},
			{name: goxtc + two, run: pingpongHandlers(1000), cores: 2},
			{name: otp + one, erl: "pingpong 1000", cores: 1},
			{name: otp + two, erl: "pingpong 1000", cores: 2},
		},
		targets: []target{faster(final, goxtc+two, 1.8, goxtc+one)},
	}}
}
