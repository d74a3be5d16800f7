package batch

import (
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
)

func TestBlockedRequestsCostTheDriverNothing(t *testing.T) {
	const n = 100
	g := &group{capacity: n, maxActive: n}
	jobs := make([]Job[int], n)
	for i := range jobs {
		jobs[i].t.g = g
		lt.OK(t, g.accept(&jobs[i].t))
	}
	g.gather(nil, false)
	for i := range jobs {
		jobs[i].Block()
	}
	g.endStep(nil)
	_, idle, _ := g.gather(nil, false)
	lt.Equal(t, idle, true)

	jobs[7].Ticket().Resume()
	jobs[3].Ticket().Resume()
	ready, _, _ := g.gather(nil, false)
	lt.Equal(t, len(g.awake), 2)
	lt.Equal(t, [2]*Ticket(ready), [2]*Ticket{jobs[3].Ticket(), jobs[7].Ticket()})
}
