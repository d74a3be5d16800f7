package otptest

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generate makes n scenarios, which stay clear of the deliberate differences.
// Each depends only on the seed and its own number.
func generate(seed uint64, n int) (scenarios []scenario) {
	for i := range n {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, uint64(i)))}
		[]func(){g.links, g.trees, g.machine}[i%3]()
		name := fmt.Sprintf("generated/%s_%d", g.steps[0], i)
		scenarios = append(scenarios, scenario{name, script(strings.Join(g.steps, "; "))})
	}
	return scenarios
}

type generator struct {
	*rand.Rand
	steps  []string
	serial int
}

func (g *generator) add(words ...string) { g.steps = append(g.steps, strings.Join(words, " ")) }

func (g *generator) pick(words ...string) string { return words[g.IntN(len(words))] }

func (g *generator) fresh(prefix string) string {
	g.serial++
	return fmt.Sprint(prefix, g.serial)
}

func (g *generator) reason() string { return g.pick("normal", "shutdown", "wrapped", "boom", "panic") }

func (g *generator) links() {
	g.add("link")
	actors, tags, traps := []string{"a", "b", "c", "d", "e"}, []string{"m0"}, map[string]bool{}
	for _, a := range actors {
		g.add("spawn", a)
	}
	for i := range 36 {
		a, b := g.pick(actors...), g.pick(actors...)
		switch n := g.IntN(14 + i/4); { // deaths come late, when there is something to tell
		case n < 3:
			g.add("link", a, b)
		case n < 5:
			traps[a] = g.IntN(4) > 0
			g.add("trap", a, map[bool]string{true: "on", false: "off"}[traps[a]])
		case n < 8:
			tags = append(tags, g.fresh("m"))
			g.add("monitor", a, b, tags[len(tags)-1])
		case n == 8:
			g.add("unlink", a, b)
		case n == 9:
			g.add("demonitor", a, g.pick(tags...))
		case n == 10:
			g.add("send", a, b, g.fresh("w"))
		case n == 11:
			g.add("spawn_link", a, g.fresh("p"))
		case n == 12:
			g.add("spawn_monitor", a, g.fresh("p"), g.fresh("m"), g.reason())
		case n < 15:
			g.add("read", a)
		case n == 15:
			g.add("kill", a)
		case n == 16 && !traps[a]:
			g.add("stop", a, g.pick("boom", "shutdown"))
		case n == 17:
			g.add("last_words", a, b, g.fresh("w"), g.reason())
		default:
			g.add("exit", a, g.reason())
		}
	}
	for _, a := range actors {
		g.add("read", a)
	}
	for _, a := range actors {
		g.add("kill", a)
	}
}

func (g *generator) restart() string {
	return g.pick("permanent", "permanent", "transient", "temporary")
}

func (g *generator) trees() {
	g.add("sup")
	var trees, servers []string
	parent, dynamic := map[string]string{}, map[string]bool{}
	server := func(tree string) string {
		id := g.fresh("c")
		servers, parent[id] = append(servers, id), tree
		return id
	}
	var declare func(depth int) string
	declare = func(depth int) string {
		id := g.fresh("t")
		step := []string{"tree", id, g.pick("one_for_one", "one_for_all", "rest_for_one"), g.pick("0", "1", "2", "3", "5", "9", "9")}
		for range 2 + g.IntN(3) {
			if depth < 2 && g.IntN(5) == 0 {
				step = append(step, declare(depth+1)+":"+g.pick("permanent", "permanent", "temporary"))
			} else {
				step = append(step, server(id)+":"+g.restart())
			}
		}
		g.add(step...)
		trees = append(trees, id)
		return id
	}
	root := declare(0)
	g.add("start", root)
	for range 12 {
		if len(servers) == 0 {
			break
		}
		switch id, tree := g.pick(servers...), g.pick(trees...); g.IntN(10) {
		case 0:
			g.add("kill", id)
		case 1:
			g.add("fail", id, g.pick("1", "2"))
		case 2:
			id = server(tree)
			dynamic[id] = true
			g.add("add", tree, id+":"+g.pick("permanent", "temporary"))
		case 3:
			g.add(map[bool]string{true: "remove", false: "terminate"}[dynamic[id]], parent[id], id)
		case 4:
			g.add("restart", parent[id], id)
		default:
			g.add("exit", id, g.reason())
		}
	}
	g.add("shutdown", root)
}

// tick is the unit of generated times. Each timeout adds a bit of its own below
// it, so no two expire together, where OTP promises no order.
const tick = 1 << 16

func (g *generator) machine() {
	g.add("fsm")
	bit := 1
	timeout := func() string {
		ms := g.pick("0", "0", "off", "", "", "")
		if ms == "" {
			ms = "0"
			if bit < tick {
				ms, bit = fmt.Sprint(g.IntN(3)*tick+bit), bit*2
			}
		}
		return g.pick("state", "state", "event", "event", "n1", "n2") + ":" + ms
	}
	word := func() string { return g.pick("x", "y", "z") }
	g.add("on", "*", "init", timeout(), g.pick("insert:x", "send:y", timeout()))
	for range 30 {
		event := g.pick(word(), word(), word(), word(), "enter", "state", "event", g.pick("n1", "n2"))
		rule := []string{"on", g.pick("*", "*", "s0", "s1", "s2"), event}
		if event != "enter" && g.IntN(3) == 0 {
			rule = append(rule, "postpone")
		}
		for range g.IntN(4) {
			switch n := g.IntN(8); {
			case n < 3 || event == "enter":
				rule = append(rule, timeout())
			case n < 6:
				rule = append(rule, "goto:"+g.pick("s0", "s1", "s2"))
			default:
				rule = append(rule, g.pick("insert:", "send:")+word())
			}
		}
		g.add(rule...)
	}
	g.add("start")
	for range 16 {
		switch op := g.pick("info", "cast", "call", "wait", "wait"); op {
		case "wait":
			g.add(op, fmt.Sprint((1+g.IntN(2))*tick))
		case "call":
			id := g.fresh("q") // its own lane, since answers to different callers have no order
			g.add("on", "*", id, g.pick("postpone", "postpone goto:s1", "goto:s2", "insert:x"))
			g.add(op, id)
		default:
			g.add(op, word())
		}
	}
	g.add("stop", g.pick("shutdown", "boom"))
}
